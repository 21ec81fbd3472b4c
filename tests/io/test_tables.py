import numpy as np
import pytest

from tftrack import InputError
from tftrack.io.tables import read_numbers, read_region_rows, read_rows, rows_to_polygons

CORNER_ROWS = "1.5,2,11.5,22\n3,4,33,44\n"
CENTER_ROWS = "6.5,12,10,20\n18,24,30,40\n"


@pytest.fixture
def write_table(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "table").write_bytes(text.encode(encoding))
        return tmp_path / "table"

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,3\n4,5,6.25\n",
        "1.5\t2\t3\r\n4\t5\t6.25",
        "1.5  2 3 \n\n 4 5 6.25\n\n",
        "1,5;2;3\n;;\n4;5;6,25;\n",
        'Run of 3 May\n\nx, y, w\n"1.5", 2, 3\n4,5,6.25,,\n',
        "1.5,2,3\n4\t5\t6.25\n",
    ],
)
def test_read_numbers_accepts_delimiters_and_encodings(text, encoding, write_table):
    assert [row.tolist() for row in read_numbers(write_table(text, encoding))] == [[1.5, 2, 3], [4, 5, 6.25]]


@pytest.mark.parametrize(
    ("name", "encoding"), [("Müller", "cp1252"), ("ÉTÉ", "cp1252"), ("ÄÖÜ", "utf-8"), ("犬", "utf-8"), ("犬", "utf-16")]
)
def test_read_rows_decodes_non_ascii_names(name, encoding, write_table):
    assert read_rows(write_table(f"{name},0,1,2,3,4\n", encoding))[0].fields[0] == name


def test_read_rows_counts_lines_of_multiline_fields(write_table):
    rows = read_rows(write_table('1,"two\nlines"\n2,c\n'))
    assert [(row.line_number, row.fields) for row in rows] == [(1, ["1", "two\nlines"]), (3, ["2", "c"])]


def test_read_region_rows_keeps_vot_codes(write_table):
    assert [len(row) for row in read_region_rows(write_table("1\n1,2,3,4\n2\n" + "0\n" * 30))][:4] == [1, 4, 1, 1]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,10,20\n3,4,30,40\n",
        "\ufeff1.5\t2\t10\t20\r\n\r\n3  4 30 40 \r\n",
        "1,5;2;10;20\n3;4;30;40",
        "1.5e+00,2,10,20,\n3,4,30,40,\n",
        "Boxes of my clip\n1.5,2,10,20\n3,4,30,40\n",
        "Boxes of my clip\n\nX,Y,Width,Height\n1.5,2,10,20\n3,4,30,40\n",
        "2024-05-03\nTarget width and height\nx,y,w,h\n1.5,2,10,20\n3,4,30,40\n",
        "frame,x,y,w,h\n1.000,1.5,2,10,20\n2.0e+00,3,4,30,40\n",
        "# x y w h\n1.5 2 10 20\n3 4 30 40\n",
        "frame,h,w,note,y,x\n7,20,10,seen,2,1.5\n8,40,30,,4,3\n",
        "frame_width,x,y,w,h,x_speed,lost\n640,1.5,2,10,20,9,0\n640,3,4,30,40,9,1\n",
        "x_min,y_min,x_max,y_max\n" + CORNER_ROWS,
        "x1,y1,x2,y2\n" + CORNER_ROWS,
        "xtl,ytl,xbr,ybr\n" + CORNER_ROWS,
        "bbox_x1,bbox_y1,bbox_x2,bbox_y2\n" + CORNER_ROWS,
        "x_min (px),y_min (px),x_max (px),y_max (px)\n" + CORNER_ROWS,
        "left,top,right,bottom\n" + CORNER_ROWS.replace(",", " "),
        "width,height,xmin,ymin,xmax,ymax\n640,480,1.5,2,11.5,22\n640,480,3,4,33,44\n",
        "cx,cy,w,h\n" + CENTER_ROWS,
        "center_x,center_y,width,height\n" + CENTER_ROWS,
    ],
)
def test_read_region_rows_converts_layouts_to_boxes(text, write_table):
    assert np.array(read_region_rows(write_table(text))).tolist() == [[1.5, 2, 10, 20], [3, 4, 30, 40]]


@pytest.mark.parametrize(
    "text",
    ["0,10,20,10,20,30,0,30\n1,10,21,10,21,30,1,30\n", "100,10,120,10,190,60,30,60\n"],
    ids=["box at the left edge", "trapezoid"],
)
def test_read_region_rows_accepts_integer_polygons(text, write_table):
    assert all(len(row) == 8 for row in read_region_rows(write_table(text)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,x\n3,4\n", "line 1: expected a number .* got 'x'"),
        ('1,2\n\n"1,234",4\n', "line 3: .* got '1,234'"),
        ('1,2\n3,"4\n5,6\n', "line 2: a quote is not closed"),
        ("x,y,w,h\n1,5,2,3,4", "line 2: .* 4 fields, got 5"),
        ("x,y,w,h\n1,,3,4", "line 2: y is empty"),
        ("x;y;w;h\n1.200;80;64;48", "line 2: '1.200' is ambiguous"),
        ("frame,x,y,w\n0,1,2,3", "line 1: the header must name"),
        ("a,b,c,d\n1,2,3,4", "line 1: .* unknown columns: 'a', 'b'"),
        ("x (mm),y (mm),w (mm),h (mm)\n1,2,3,4", r"unknown columns: 'x \(mm\)'"),
        ("x (%),y (%),w (%),h (%)\n10,20,30,40", r"unknown columns: 'x \(%\)'"),
        ("x,left,y,w,h\n1,1,2,3,4", "'x' and 'left' both mean x"),
        ("x1,y1,x2,y2,x3,y3\n1,2,3,4,5,6", "the header must name"),
        ("cx,cy,w,h,theta\n1,2,3,4,5", "'theta' is not supported"),
        ("0.5,0.4,0.1,0.2\n0.95,0.4,0.1,0.2", "expected pixels, not fractions"),
        ("xmin,ymin,xmax,ymax\n0.5,0.4,1.02,0.6", "expected pixels, not fractions"),
        ("1,1,204,150,17,50,1,1\n2,1,205,150,17,50,1,1", "looks like MOT rows"),
        ("1,1,100,80,64,48,0.9,3\n1,2,300,90,60,50,0.8,3", "looks like MOT rows"),
        ("1,7,204,150,17,50,95,1\n2,7,205,150,17,50,90,1", "looks like MOT rows"),
        ("frame,x,y,w,h\n0,1,2,3,4\n5,1,2,3,4", "line 3: .* expected frame 1, got 5"),
        ("frame,target,x,y,w,h\n0,a,1,2,3,4\n1,a,1,2,3,4\n2,b,1,2,3,4", "must have one target"),
    ],
)
def test_read_region_rows_rejects_invalid_table(text, message, write_table):
    with pytest.raises(InputError, match=message):
        read_region_rows(write_table(text))


def test_read_rows_rejects_binary_file(tmp_path):
    (tmp_path / "table").write_bytes(bytes(range(255)))
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_rows(tmp_path / "table")


def test_rows_to_polygons_mixes_shapes_and_blanks_empty_regions(write_table):
    text = "0,0,2,1\n1,0,2,1,1,2,0,1\n0,0,0,0\nNaN,NaN,NaN,NaN\n5,5,-1,-1\n0,0,0,0,0,0,0,0\n1,1,inf,1\nnan,1,2,2"
    polygons, all_boxes = rows_to_polygons(read_region_rows(write_table(text)), "table")
    assert not all_boxes
    assert polygons[:2].reshape(2, 8).tolist() == [[0, 0, 2, 0, 2, 1, 0, 1], [1, 0, 2, 1, 1, 2, 0, 1]]
    assert np.isnan(polygons[2:]).all()


def test_rows_to_polygons_rejects_other_row_length():
    with pytest.raises(InputError, match="table, row 2: expected 4 numbers .* got 3"):
        rows_to_polygons([np.ones(4), np.ones(3)], "table")
