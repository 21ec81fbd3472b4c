import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from tftrack import InputError
from tftrack.io import read_frames
from tftrack.io.sources import open_source
from tftrack.io.sources.position import Position

# The gain, offset and dtype with which each kind of clip stores the values 0 to 255.
ENCODINGS = {
    "10_bit": (4, 0, "uint16"),
    "12_bit": (16, 0, "uint16"),
    "16_bit": (257, 0, "uint16"),
    "thermal": (1, 7694, "uint16"),
    "signed": (8, -1000, "int16"),
    "int32": (1, 100_000_000, "int32"),
    "float32": (1 / 255, 0, "float32"),
    "float64": (1e-3, 293, "float64"),
}


def write_directory(directory, images):
    for index, image in enumerate(images):
        tifffile.imwrite(directory / f"{index}.tif", image, photometric="rgb" if image.ndim == 3 else None)
    return directory


def write_stack(directory, images, **options):
    tifffile.imwrite(directory / "stack.tif", images, **{"photometric": "rgb" if images.ndim == 4 else None, **options})
    return directory / "stack.tif"


def assert_gray_frames_equal(path, expected, **options):
    np.testing.assert_array_equal(list(read_frames(path, **options)), np.repeat(expected[..., None], 3, -1))


def test_directory_reads_images_in_natural_order_and_skips_other_files(tmp_path, make_frames):
    names = ["größe 1.png", "Größe 2.PNG", "größe 10.Bmp", "größe 011.tiff"]
    for name, image in zip(names, make_frames(4), strict=True):
        Image.fromarray(image).save(tmp_path / name)
    for name in ("Thumbs.db", "._größe 1.png", "groundtruth.txt"):
        (tmp_path / name).write_text("not an image")
    (tmp_path / "old.png").mkdir()
    source = open_source(tmp_path, fps=10)
    np.testing.assert_array_equal([frame.image for frame in source.read_frames()], make_frames(4))
    assert [(frame.index, frame.time) for frame in source.read_frames_backward(2)] == [(2, 0.2), (1, 0.1), (0, 0)]
    assert source.find_index(Position.parse("0.3s")) == 3


@pytest.mark.parametrize("fault", ["empty", "truncated", "other size"])
def test_directory_error_names_invalid_image(fault, tmp_path, make_frames):
    Image.fromarray(make_frames(1)[0]).save(tmp_path / "1.jpg")
    data = (tmp_path / "1.jpg").read_bytes()
    (tmp_path / "2.jpg").write_bytes(data[: len(data) // 2] if fault == "truncated" else b"")
    if fault == "other size":
        Image.new("RGB", (20, 20)).save(tmp_path / "2.jpg")
    with pytest.raises(InputError, match="2.jpg"):
        list(read_frames(tmp_path))


def test_directory_rejects_mixed_bit_depths(tmp_path, gray_frames):
    with pytest.raises(InputError, match="1.tif is 96x64 uint16, but the previous frames are 96x64 uint8"):
        list(read_frames(write_directory(tmp_path, [gray_frames[0], gray_frames[1] * np.uint16(4)])))


def test_directory_without_images_is_rejected(tmp_path):
    with pytest.raises(InputError, match="has no images"):
        open_source(tmp_path)


@pytest.mark.parametrize("write_clip", [write_directory, write_stack])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_high_depth_clip_has_one_mapping(encoding, write_clip, tmp_path, gray_frames):
    gain, offset, dtype = ENCODINGS[encoding]
    path = write_clip(tmp_path, (gray_frames * float(gain) + offset).astype(dtype))
    assert_gray_frames_equal(path, gray_frames)
    np.testing.assert_array_equal(open_source(path).read_frame(1).image[..., 0], gray_frames[1])


@pytest.mark.parametrize("write_clip", [write_directory, write_stack])
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_high_depth_color_keeps_channel_order(dtype, write_clip, tmp_path, make_frames):
    path = write_clip(tmp_path, np.array(make_frames(2), dtype) * 16)
    np.testing.assert_array_equal(list(read_frames(path, intensity_range=(0, 4080))), make_frames(2))


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_intensity_range_overrides_measured_range(dtype, tmp_path, gray_frames):
    path = write_directory(tmp_path, gray_frames.astype(dtype))
    expected = (3 * (gray_frames.astype(int) - 20)).clip(0, 255)
    assert_gray_frames_equal(path, expected, intensity_range=(20, 105))
    assert open_source(path).compute_fingerprint() != open_source(path, None, (20, 105)).compute_fingerprint()


def test_high_depth_directory_yields_frames_before_corrupt_image(tmp_path, gray_frames):
    write_directory(tmp_path, gray_frames * np.uint16(4))
    (tmp_path / "5.tif").write_bytes(b"II*\0")
    frames = []
    with pytest.raises(InputError, match="5.tif is corrupt"):
        frames.extend(read_frames(tmp_path))
    assert len(frames) == 5


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "1"])
def test_tiff_stack_yields_one_frame_per_page(mode, tmp_path, make_frames):
    pages = [Image.fromarray(image).convert(mode) for image in make_frames(5)]
    pages[0].save(tmp_path / "stack.tif", save_all=True, append_images=pages[1:])
    source = open_source(tmp_path / "stack.tif", fps=10)
    expected = [page.convert("RGB") for page in pages]
    np.testing.assert_array_equal([frame.image for frame in source.read_frames()], expected)
    assert [frame.time for frame in source.read_frames_backward(99)] == [0.4, 0.3, 0.2, 0.1, 0]


@pytest.mark.parametrize(
    "options",
    [{"bigtiff": True}, {"byteorder": ">"}, {"imagej": True}, {"imagej": True, "truncate": True, "byteorder": ">"}],
    ids=str,
)
def test_tiff_stack_reads_file_layouts(options, tmp_path, gray_frames):
    assert_gray_frames_equal(write_stack(tmp_path, gray_frames * np.uint16(4), **options), gray_frames)


def test_tiff_stack_reads_lzw_written_by_opencv(tmp_path, gray_frames):
    cv2.imwritemulti(str(tmp_path / "stack.tif"), list(gray_frames * np.uint16(4)))
    assert_gray_frames_equal(tmp_path / "stack.tif", gray_frames)


def test_tiff_stack_inverts_min_is_white(tmp_path, gray_frames):
    assert_gray_frames_equal(write_stack(tmp_path, 255 - gray_frames, photometric="miniswhite"), gray_frames)


def test_tiff_stack_skips_thumbnail(tmp_path, gray_frames):
    write_stack(tmp_path, gray_frames[0, ::4, ::4], subfiletype=1)
    assert_gray_frames_equal(write_stack(tmp_path, gray_frames, append=True), gray_frames)


def test_tiff_stack_rejects_interleaved_channels(tmp_path, gray_frames):
    images = gray_frames.reshape(4, 2, 64, 96)
    path = write_stack(tmp_path, images, photometric=None, imagej=True, metadata={"axes": "TCYX"})
    with pytest.raises(InputError, match="one page per frame, got axes {'T': 4, 'C': 2}"):
        open_source(path)


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"imagej": True, "truncate": True}], ids=str)
def test_tiff_stack_rejects_truncated_file(options, tmp_path, gray_frames):
    path = write_stack(tmp_path, gray_frames, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="stack.tif is corrupt"):
        list(read_frames(path))
