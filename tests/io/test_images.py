import io
import struct
import zlib
from unittest import mock

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from tftrack import InputError
from tftrack.io import read_frames
from tftrack.io.images import list_image_names, measure_image_range, read_image, read_image_header


def write_png_header(path, side):
    """Writes a PNG that states its size, but has no pixel data."""
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), b"IDAT")
    body = b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + body)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_image_applies_exif_orientation(orientation, suffix, tmp_path, make_frames):
    exif, path = Image.Exif(), tmp_path / f"photo.{suffix}"
    exif[0x0112] = orientation
    Image.fromarray(make_frames(1)[0]).save(path, exif=exif)
    with Image.open(io.BytesIO(path.read_bytes())) as image:
        np.testing.assert_allclose(read_image(path), ImageOps.exif_transpose(image), atol=3)
    assert read_image_header(path) == (96, 64, orientation)


@pytest.mark.parametrize("mode", ["RGBA", "L", "LA", "P", "1"])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_read_image_converts_color_modes_to_rgb(mode, suffix, tmp_path, make_frames):
    image = Image.fromarray(make_frames(1)[0]).convert(mode)
    image.save(tmp_path / f"image.{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"image.{suffix}"), image.convert("RGB"))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_read_image_accepts_binary_file(suffix, make_frames):
    file = io.BytesIO(cv2.imencode(suffix, make_frames(1)[0][..., ::-1])[1])
    file.name = "record 3"
    np.testing.assert_array_equal(read_image(file), make_frames(1)[0])
    file.truncate(10)
    with pytest.raises(InputError, match="record 3 is corrupt"):
        read_image(file)


def test_read_image_with_measured_range_matches_directory_source(tmp_path, gray_frames):
    paths = [tmp_path / f"{index}.png" for index in range(len(gray_frames))]
    for path, image in zip(paths, gray_frames, strict=True):
        cv2.imwrite(str(path), image * np.uint16(4))
    intensity_range = measure_image_range(paths)
    assert intensity_range == (0, 1020)
    np.testing.assert_array_equal([read_image(path, intensity_range) for path in paths], list(read_frames(tmp_path)))
    assert read_image(paths[0]).max() == 255 > read_image(paths[0], intensity_range).max()


@pytest.mark.parametrize("side", [8193, 10_000, 20_000])
@pytest.mark.filterwarnings("error")
def test_oversized_image_is_rejected_from_header(side, tmp_path):
    write_png_header(tmp_path / "0.png", side)
    with mock.patch("cv2.imdecode") as decode, mock.patch("av.open") as open_video:
        for location in (tmp_path, tmp_path / "0.png"):
            with pytest.raises(InputError, match="0.png is larger than 8192x8192"):
                next(read_frames(location))
    assert not decode.called and not open_video.called


def test_read_image_rejects_multi_page_tiff(tmp_path, gray_frames):
    tifffile.imwrite(tmp_path / "stack.tif", gray_frames)
    with pytest.raises(InputError, match="stack.tif has 8 pages"):
        read_image(tmp_path / "stack.tif")


@pytest.mark.parametrize(
    "stems",
    [
        [f"t{round(index * 0.04, 2)}" for index in range(60)],
        [f"{index * 0.05:g}s" for index in range(45)],
        ["t0,04", "t0,08", "t0,12", "t0,2"],
        ["clip.0.04", "clip.0.12", "clip.0.2"],
        ["z1.50_t0.04", "z1.50_t0.12", "z1.50_t0.2"],
        ["1305031102.175304", "1305031102.211214", "1305031103.011214"],
        ["clip.1", "clip.2", "clip.10"],
        [f"camera1.{index}" for index in range(120)],
        [f"camera1.{index:02}" for index in range(120)],
        ["2024.1.9", "2024.1.11", "2024.2.1"],
        ["0009", "0010", "0011"],
    ],
    ids=lambda stems: stems[-1],
)
def test_list_image_names_sorts_in_frame_order(stems, tmp_path):
    for stem in stems:
        (tmp_path / f"{stem}.png").touch()
    assert list_image_names(tmp_path) == [f"{stem}.png" for stem in stems]


@pytest.mark.parametrize("stems", [["t0.5", "t0.25"], ["t1.2", "t1.04", "t1.10"]])
def test_list_image_names_rejects_ambiguous_order(stems, tmp_path):
    for stem in stems:
        (tmp_path / f"{stem}.png").touch()
    with pytest.raises(InputError, match=f"ambiguous: {stems[0]}.png precedes {stems[1]}.png"):
        list_image_names(tmp_path)
