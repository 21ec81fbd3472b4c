from functools import partial

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tftrack import InputError
from tftrack.io.marks import ABSENT, END, Mark, normalize_name, parse_numbers, read_marks, write_marks

BOX = [204, 150, 17, 50]
make_mark = partial(Mark, box_format="xywh")


@pytest.fixture
def read_text_as_marks(tmp_path):
    def read(text):
        (tmp_path / "boxes").write_text(text, encoding="utf-8")
        return read_marks(tmp_path / "boxes")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "red car,0,10.5,20,30,40\n7,12,1,2,3,4\n",
        "My targets;2024\n\nName;Start frame;X;Y;Width (px);Height (px)\nred car;0;10,5;20;30;40\n7;12.0;1;2;3;4\n",
        "x\ty\tw\th\tnote\tframe\ttarget\n10.5\t20\t30\t40\tfirst\t0\tred car\n1\t2\t3\t4\t\t12\t7\n",
        "red\u00a0car|0|10.5|20|30|40\n7|12|1|2|3|4",
        "name,frame,x,y,w,h\nred car,0,10.5,20,30,40\n7,12,1,2,3,4\nTotal,12,11.5,22,33,44\n",
        '"red car" 0 10.5 20 30 40\n7 12 1 2 3 4',
        "id,frame,time,x,y,w,h,lost\nred car,0,0,10.5,20,30,40,0\n7,11,0.3,1,2,3,4,1\n7,12,0.4,1,2,3,4,False\n",
    ],
)
def test_read_marks_accepts_table_variants(text, read_text_as_marks):
    assert read_text_as_marks(text) == [make_mark("red car", [10.5, 20, 30, 40], 0), make_mark("7", [1, 2, 3, 4], 12)]


@pytest.mark.parametrize(
    "text",
    [
        "name,frame,xmin,ymin,xmax,ymax\nwalker,0,204,150,221,200",
        "name,frame,x1,y1,x2,y2\nwalker,0,204,150,221,200",
        "name,frame,x_center,y_center,width,height\nwalker,0,212.5,175,17,50",
        "id,name,frame,x,y,w,h,frame_width\n7,walker,0,204,150,17,50,360",
        "id,track_id,frame,x,y,w,h\n7,walker,0,204,150,17,50",
        "name,frame,x,y,w,h,x1,y1,x2,y2,x3,y3,x4,y4\nwalker,0,204,150,17,50",
    ],
    ids=["corners", "numbered corners", "center", "extra columns", "two identifiers", "empty polygon"],
)
def test_read_marks_honors_header(text, read_text_as_marks):
    assert read_text_as_marks(text) == [make_mark("walker", BOX, 0)]


@pytest.mark.parametrize(
    ("column", "cell", "seconds"),
    [("start time (s)", "1", 1), ("Start (s)", "1,5", 1.5), ("seconds", "4.5 s", 4.5), ("time", "1:30", 90)],
)
def test_read_marks_reads_time_column(column, cell, seconds, read_text_as_marks):
    assert read_text_as_marks(f"name;{column};x;y;w;h\nwalker;{cell};204;150;17;50") == [
        make_mark("walker", BOX, time=seconds)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "dog,9,end\ndog,5,Absent,,,\ndog,2,204,150,17,50,backward\n",
        "dog 9 END\ndog 5 absent\ndog 2 204 150 17 50 Backward\n",
        "name;frame;x;y;w;h;backward\ndog;9;end;150;17;50;1\ndog;5;absent\ndog;2;204;150;17;50;TRUE\nTotal;16;204;300;34;100",
        "name,frame,x,y,w,h,action,backward\ndog,9,,,,,end\ndog,5,,,,,absent,0\ndog,2,204,150,17,50,end,1\n",
    ],
)
def test_read_marks_reads_keywords(text, read_text_as_marks):
    expected = [make_mark("dog", END, 9), make_mark("dog", ABSENT, 5), make_mark("dog", BOX, 2, backward=True)]
    assert read_text_as_marks(text) == expected


def test_read_marks_ignores_keywords_in_names_notes_and_lost_rows(read_text_as_marks):
    text = "name,frame,x,y,w,h,note,absent\nend,0,204,150,17,50,backward,0\nend,1,,,,,absent,1\n"
    assert read_text_as_marks(text) == [make_mark("end", BOX, 0)]


NAMES = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=6).map(normalize_name).filter(bool)
BOXES = st.lists(st.floats(2, 5000), min_size=4, max_size=4)
REGIONS = BOXES | st.sampled_from([END, ABSENT, [0.1, 0, 9, 1, 8, 9, 0, 8]])


@given(st.lists(st.tuples(NAMES, REGIONS, st.integers(0, 10**6), st.booleans()), max_size=4))
@example([(name, END, 0, False) for name in ("=1+1", "a;b;c;d;e;f", "007", "# x", '"', "name", "end", "Total")])
@example([("a;b;c;d;e;f", BOX, 0, False), ("a|b|c|d|e|f", BOX, 0, False)])
@settings(max_examples=50, deadline=None, database=None)
def test_write_marks_round_trips(tmp_path_factory, rows):
    marks = [make_mark(*row[:3], backward=row[3] and not isinstance(row[1], str)) for row in rows]
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    write_marks(path, marks)
    assert read_marks(path, allow_empty=True) == marks


def test_write_marks_keeps_video_and_time_and_escapes_formulas(tmp_path):
    marks = [make_mark("=a", BOX, time=1.5, video="@clip"), make_mark("=a", END, 90, video="other")]
    write_marks(tmp_path / "boxes.csv", marks)
    assert read_marks(tmp_path / "boxes.csv") == marks
    assert "'@clip" in (text := (tmp_path / "boxes.csv").read_text()) and text.count("'=a") == 2


def test_read_marks_keeps_target_named_total(read_text_as_marks):
    assert [mark.name for mark in read_text_as_marks("a,0,1,2,3,4\nTotal,0,5,6,7,8\n")] == ["a", "Total"]


@pytest.mark.parametrize("header", ["", "name,frame,x1,y1,x2,y2,x3,y3,x4,y4\n"])
def test_read_marks_reads_polygon(header, read_text_as_marks):
    assert read_text_as_marks(header + "a,3,0,0,9,1,8,9,0,8\n") == [make_mark("a", [0, 0, 9, 1, 8, 9, 0, 8], 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no boxes"),
        ("1,2,3,4", "line 1: expected name,frame"),
        ("frame,x,y,w,h\n0,1,2,3,4", "line 1: the header must have the column name"),
        ("name,start (ms),x,y,w,h\na,40,1,2,3,4", r"frame or time; unknown columns: 'start \(ms\)'"),
        ("a,0,1,2,3,4\nb,1.5,1,2,3,4", "line 2: frame must be a non-negative integer"),
        ("a;1.000;1;2;3;4", "digit grouping, got '1.000'"),
        ("name,time,x,y,w,h\na,-1,1,2,3,4", "line 2: .*-1"),
        ("a,0,1,2,0,4", "line 1: "),
        ("a,0,1,2,3,4\na,9,stop", "line 2: expected .* or name,frame,end or absent"),
        ("name,frame,x,y,w,h,backward\na,0,1,2,3,4,maybe", "line 2: backward must be 0 or 1, got 'maybe'"),
        ("a,0,0.5,0.5,0.1,0.2", "line 1: .*fractions"),
        ("1,1,204,150,17,50,1,-1,-1,-1", "looks like a MOT row"),
        ("name,frame,x,y,w,h\n,0,1,2,3,4", "line 2: name is empty"),
        ("name,frame,x,y,w,h,lost\na,0,1,2,3,4,maybe", "line 2: lost must be 0 or 1, got 'maybe'"),
    ],
)
def test_read_marks_rejects_invalid_table(text, message, read_text_as_marks):
    with pytest.raises(InputError, match=message):
        read_text_as_marks(text)


@pytest.mark.parametrize("position", [{"frame": 3, "time": 0.1}, {"time": -1}, {"time": float("nan")}])
def test_mark_rejects_invalid_time(position):
    with pytest.raises(InputError, match="time must be"):
        make_mark("a", BOX, **position)


def test_parse_numbers_accepts_python_tuple():
    assert parse_numbers("(-1.5, 2, 3, 4)") == parse_numbers("-1.5,2,3,4") == [-1.5, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "box_format", "expected"),
    [
        ("a,0,10,20,30,40", "xyxy", ([10, 20, 30, 40], "xyxy")),
        ("a,0,10,20,30,40,0.5", "xywhr", ([10, 20, 30, 40, 0.5], "xywhr")),
        ("name,frame,rotation,x,y,w,h\na,0,0.5,10,20,30,40", "xywhr", ([10, 20, 30, 40, 0.5], "xywhr")),
        ("name,frame,x1,y1,x2,y2\na,0,10,20,30,40", "xyxy", ([10, 20, 20, 20], "xywh")),
        ("name,frame,x,y,w,h\na,0,10,20,30,40", "xyxy", "but box_format is xyxy"),
        ("name,frame,x,y,w,h\na,0,10,20,30,40", "xywhr", "needs the column rotation"),
        ("a,0,10,20,30,40", "xywhr", "expected name,frame,cx,cy,w,h,radians"),
        ("video,name,frame,x,y,w,h\nv,a,0,10,20,30,40\n,b,0,10,20,30,40", "xywh", "line 3: video is empty"),
    ],
)
def test_read_marks_applies_box_format_unless_header_names_one(text, box_format, expected, tmp_path):
    (tmp_path / "boxes").write_text(text)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read_marks(tmp_path / "boxes", box_format)
    else:
        assert [(mark.region, mark.box_format) for mark in read_marks(tmp_path / "boxes", box_format)] == [expected]
