import csv
import io
import json
from fractions import Fraction
from xml.etree import ElementTree

import av
import cv2
import numpy as np
import pytest
from matplotlib.figure import Figure

from tftrack import InputError, Result
from tftrack.io import read_frames
from tftrack.io.calibration import MeasurementConfig
from tftrack.io.images import IMAGE_SUFFIXES
from tftrack.io.sources import open_source
from tftrack.io.sources.base import Frame
from tftrack.io.sources.properties import VideoProperties
from tftrack.io.writers.drawing import COLORS, LOST_COLOR, draw_grid, draw_targets
from tftrack.io.writers.encoder import VIDEO_SUFFIXES
from tftrack.io.writers.paths import OutputPaths
from tftrack.io.writers.plot import PLOT_SUFFIXES, PlotWriter
from tftrack.io.writers.text import CsvFormat, JsonLinesFormat, MotFormat, TextWriter, VotFormat
from tftrack.io.writers.video import RenderedVideoWriter
from tftrack.regions import box_to_affine

BLACK = np.zeros((120, 160, 3), np.uint8)
FRAME = Frame(2, 0.08, BLACK)
FRAMES = [Frame(index, index / 30, BLACK) for index in range(9)]
PROPERTIES = VideoProperties(25)
VOT_POLYGON_LINE = "10.00,20.00,40.00,20.00,40.00,60.00,10.00,60.00\n"


def create_pose(box=(10, 20, 30, 40), lost=False):
    return Result(box_to_affine(box), np.array(box, float), 5.0, 0.75, lost)


def write_and_commit(writer, frames, poses):
    with writer:
        for frame, pose in zip(frames, poses, strict=True):
            writer.write(frame, [pose])
    writer.commit()
    return writer.path


def assert_needs_overwrite(**paths):
    with pytest.raises(InputError, match="pass --overwrite"):
        OutputPaths(**paths).validate(["a"], [])
    OutputPaths(**paths, overwrite=True).validate(["a"], [])


@pytest.mark.parametrize(("name", "field"), [("a", "a"), ("a;=1", '"a;=1"'), ('é "b", c', '"é ""b"", c"')])
def test_csv_format_writes_exact_columns(name, field):
    assert CsvFormat([name, "not started"]).format_frame(FRAME, [create_pose(), None]) == (
        "frame,time,target,x,y,w,h,cx,cy,angle,x1,y1,x2,y2,x3,y3,x4,y4,score,lost\n"
        f"2,0.080000,{field},10.00,20.00,30.00,40.00,25.00,40.00,5.00,{VOT_POLYGON_LINE.strip()},0.7500,0\n"
    )


def test_json_lines_format_has_csv_columns():
    names, poses = ['a "b",\nc', "not started"], [create_pose(lost=True), None]
    (row,) = csv.DictReader(io.StringIO(CsvFormat(names).format_frame(FRAME, poses)))
    (line,) = JsonLinesFormat(names).format_frame(FRAME, poses).splitlines()
    expected = [(key, value if key == "target" else float(value)) for key, value in row.items()]
    assert list(json.loads(line).items()) == expected


@pytest.mark.parametrize("name", ["=1+1", "+1", "-a", "@SUM(A1)", "\t=1"])
def test_csv_format_escapes_formula(name):
    (row,) = csv.DictReader(io.StringIO(CsvFormat([name]).format_frame(FRAME, [create_pose()])))
    assert row["target"] == "'" + name


def test_mot_format_is_one_based_and_omits_lost_targets():
    text = MotFormat().format_frame(FRAME, [create_pose(lost=True), create_pose()])
    assert text == "3,2,11.00,21.00,30.00,40.00,0.7500,-1,-1,-1\n"


def test_vot_format_has_line_per_frame():
    vot = VotFormat(0, marked_frames={3})
    text = "".join(vot.format_frame(frame, [create_pose() if frame.index > 2 else None]) for frame in FRAMES[2:5])
    assert text == "0\n0\n0\n1\n" + VOT_POLYGON_LINE


def test_text_writer_keeps_finished_track_when_interrupted(tmp_path):
    path = tmp_path / "track.csv"
    path.write_text("finished")
    with pytest.raises(KeyboardInterrupt), TextWriter(path, CsvFormat(["a"])) as writer:
        writer.write(FRAME, [create_pose()])
        raise KeyboardInterrupt
    assert path.read_text() == "finished"
    assert len((tmp_path / "track.csv.partial").read_text().splitlines()) == 2


def test_text_writer_writes_through_symlink(tmp_path):
    (tmp_path / "symlink.txt").symlink_to(tmp_path / "track.txt")
    write_and_commit(TextWriter(tmp_path / "symlink.txt", VotFormat(0, {0})), FRAMES[:1], [create_pose()])
    assert (tmp_path / "symlink.txt").is_symlink() and (tmp_path / "track.txt").read_text() == "1\n"


def test_draw_targets_aligns_polygon_with_pixels_and_colors_lost_target():
    box = (40.5, 50.5, 60, 40)
    image = draw_targets(BLACK, ["a"], [create_pose(box)])
    assert not BLACK.any()
    assert image[70, 80:120, 1].argmax() + 80 == 100
    assert image[70:110, 70, 1].argmax() + 70 == 90
    assert (image == COLORS[0]).all(-1).any() and not (image == LOST_COLOR).all(-1).any()
    assert (draw_targets(BLACK, ["a"], [create_pose(box, lost=True)]) == LOST_COLOR).all(-1).any()


def test_draw_grid_keeps_frame_coordinates():
    assert np.flatnonzero(draw_grid(BLACK)[90, :, 0]).tolist() == [0, 50, 100, 150]


@pytest.mark.parametrize("name", ["out.mp4", "out.webm"])
def test_rendered_video_keeps_timing_and_color_at_odd_size(name, tmp_path):
    times = [1, 1.04, 1.3, 1.32]
    frames = [Frame(index, time, np.full((63, 99, 3), (200, 40, 90), np.uint8)) for index, time in enumerate(times)]
    path = write_and_commit(RenderedVideoWriter(tmp_path / name, PROPERTIES, ["a"]), frames, [None] * 4)
    with av.open(str(path)) as container:
        decoded = list(container.decode(video=0))
        assert container.duration / 1e6 == pytest.approx(0.36, abs=0.002)
    assert [frame.time for frame in decoded] == pytest.approx(np.array(times) - 1, abs=0.001)
    assert {(frame.format.name, frame.width, frame.height) for frame in decoded} == {("yuv420p", 100, 64)}
    np.testing.assert_allclose(next(read_frames(path))[30, 40], (200, 40, 90), atol=4)


@pytest.mark.parametrize("suffix", VIDEO_SUFFIXES)
def test_rendered_video_keeps_pixel_aspect_ratio(suffix, tmp_path):
    writer = RenderedVideoWriter(tmp_path / f"out{suffix}", VideoProperties(25, Fraction(3, 2)), ["a"])
    capture = cv2.VideoCapture(str(write_and_commit(writer, [FRAME], [None])))
    assert (capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)) == (3, 2)


@pytest.mark.parametrize(
    ("size", "pixel_format", "stored", "expected"),
    [
        ((96, 64), "yuv420p", (1, 1, 1), (1, 1, 1)),
        ((96, 64), "yuv444p", (6, 6, 6), (6, 6, 6)),  # NTSC.
        ((96, 64), "yuv420p10le", (9, 18, 9), (9, 18, 9)),  # A phone's HLG.
        ((96, 64), "yuvj420p", (1, 13, 5), (1, 13, 5)),  # Full range.
        ((96, 64), "yuv420p", (2, 2, 2), (2, 2, 5)),
        ((1280, 64), "yuv420p", (2, 2, 2), (2, 2, 2)),
    ],
)
@pytest.mark.parametrize("name", ["out.mp4", "out.webm"])
def test_rendered_video_keeps_color_tags_and_colors(name, size, pixel_format, stored, expected, write_video, tmp_path):
    def set_tags(stream):
        stream.codec_context.color_primaries, stream.codec_context.color_trc, stream.codec_context.colorspace = stored

    image = np.full((*size[::-1], 3), (200, 40, 90), np.uint8)
    source = open_source(write_video("in.mp4", [image], pixel_format=pixel_format, configure_stream=set_tags))
    writer = RenderedVideoWriter(tmp_path / name, source.properties, ["a"])
    with av.open(write_and_commit(writer, source.read_frames(), [None])) as container:
        (frame,) = container.decode(video=0)
    assert (frame.color_primaries, frame.color_trc, frame.colorspace) == expected
    np.testing.assert_allclose(frame.to_ndarray(format="rgb24"), source.read_frame(0).image, atol=4)


def test_rendered_video_is_h264_with_index_first(tmp_path):
    data = write_and_commit(
        RenderedVideoWriter(tmp_path / "out.mp4", PROPERTIES, ["a"]), [FRAME], [create_pose()]
    ).read_bytes()
    assert data.index(b"moov") < data.index(b"avcC") < data.index(b"mdat")


def test_plot_shows_name_as_text(tmp_path):
    poses = [None, *(create_pose((index, 9, 9, 9), lost=index > 5) for index in range(8))]
    path = write_and_commit(PlotWriter(tmp_path / "plot.svg", [r"$\invalid$ <b> -->"]), FRAMES, poses)
    assert ElementTree.parse(path).getroot().tag.endswith("svg")
    assert r"$\invalid$ &lt;b&gt;" in path.read_text()


@pytest.mark.parametrize(
    "text_format", [CsvFormat(["é"]), JsonLinesFormat(['é"']), MotFormat(), VotFormat(0, {2}), VotFormat(0, {4, 5})]
)
def test_output_paths_accept_existing_track(text_format, tmp_path):
    path = write_and_commit(TextWriter(tmp_path / "t.csv", text_format), FRAMES[2:], [create_pose((-5, 9, 9, 9))] * 7)
    OutputPaths(track=path).validate(["a"], [])


@pytest.mark.parametrize(
    "content",
    [
        b"frame,time,price\n1,2,3\n",
        b'{"frame":1,"text":"a"}\n',
        b"1,1,912,484,97,109,0,7,1\n",  # MOTChallenge ground truth.
        VOT_POLYGON_LINE.encode() * 3,  # VOT ground truth.
        b"0\n0\n1\n1\n0\n",  # Per-frame labels.
        bytes(range(256)),
    ],
)
def test_output_paths_protect_unrelated_table(content, tmp_path):
    (tmp_path / "t.csv").write_bytes(content)
    assert_needs_overwrite(track=tmp_path / "t.csv")


@pytest.mark.parametrize("suffix", VIDEO_SUFFIXES)
def test_output_paths_accept_only_tagged_video(suffix, tmp_path):
    path = write_and_commit(RenderedVideoWriter(tmp_path / f"tagged{suffix}", PROPERTIES, ["a"]), [FRAME], [None])
    OutputPaths(render=path).validate(["a"], [])
    untagged_path = path.with_stem("untagged")
    with av.open(str(path)) as source, av.open(str(untagged_path), "w") as destination:
        packet = next(source.demux(video=0))
        packet.stream = destination.add_stream_from_template(packet.stream)
        destination.mux(packet)
    assert_needs_overwrite(render=untagged_path)
    assert_needs_overwrite(blur=untagged_path)
    untagged_path.write_text("not a video")
    assert_needs_overwrite(stabilize=untagged_path)


@pytest.mark.parametrize("suffix", PLOT_SUFFIXES)
def test_output_paths_accept_only_tagged_plot(suffix, tmp_path):
    path = write_and_commit(PlotWriter(tmp_path / f"plot{suffix}", ["a"]), [FRAME], [create_pose()])
    OutputPaths(plot=path).validate(["a"], [])
    Figure().savefig(path)
    assert_needs_overwrite(plot=path)


@pytest.mark.parametrize("suffix", sorted(IMAGE_SUFFIXES))
def test_write_first_frame_replaces_only_its_own_image(suffix, tmp_path):
    path = tmp_path / f"frame{suffix}"
    for _ in range(2):
        OutputPaths(first_frame=path).write_first_frame(BLACK + np.uint8([200, 40, 90]))
    np.testing.assert_allclose(cv2.imread(str(path))[9, 9], (90, 40, 200), atol=4)
    path.write_bytes(b"unrelated")
    with pytest.raises(InputError, match="pass --overwrite"):
        OutputPaths(first_frame=path).write_first_frame(BLACK)
    assert path.read_bytes() == b"unrelated"


def test_output_paths_reject_names_that_differ_only_in_case_and_normalization(tmp_path):
    with pytest.raises(InputError, match="two outputs"):
        OutputPaths(render=tmp_path / "\u00c9.mp4", blur=tmp_path / "e\u0301.mp4").validate(["a"], [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text_format": "yolo"}, "must end in .zip, got standard output"),
        ({"text_format": "cvat", "measurement": MeasurementConfig()}, "no columns for measurements"),
        ({"blur_margin": -1}, "--blur_margin must be between 0 and 10, got -1"),
        ({"blur_margin": np.nan}, "got nan"),
        ({"stabilize_mode": "full"}, "got 'full'"),
    ],
)
def test_output_paths_reject_invalid_option(options, message):
    with pytest.raises(InputError, match=message):
        OutputPaths(**options)


def test_output_paths_accept_empty_files_but_never_an_input(tmp_path):
    paths = {"track": tmp_path / "t.csv", "render": tmp_path / "r.mp4", "plot": tmp_path / "p.png"}
    for path in paths.values():
        path.touch()
    OutputPaths(**paths).validate(["a"], [])
    with pytest.raises(InputError, match="is an input"):
        OutputPaths(**paths, overwrite=True).validate(["a"], [paths["render"]])
