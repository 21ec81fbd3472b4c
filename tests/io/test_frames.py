import numpy as np
import pytest
from PIL import Image, ImageOps

from tftrack import InputError
from tftrack.io.frames import MAX_SIDE, check_frame, to_rgb

RGB = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1", "CMYK", "YCbCr", "HSV"])
def test_check_frame_converts_pil_modes(mode):
    image = Image.fromarray(RGB).convert(mode)
    np.testing.assert_array_equal(to_rgb(check_frame(image)), image.convert("RGB"))


@pytest.mark.parametrize("view", [RGB, RGB[::-1, :, ::-1], RGB[..., 0], RGB[..., :1]])
def test_check_frame_does_not_copy_array(view):
    checked = check_frame(view)
    assert np.shares_memory(checked, RGB) and to_rgb(checked).shape == RGB.shape


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (RGB / 255, "astype"),
        (RGB.astype(np.uint16), "got uint16"),
        (RGB.transpose(2, 0, 1), r"\(H, W, 3\)"),
        (RGB[None], "one image"),
        (RGB[:0], "16x0"),
        (np.broadcast_to(np.uint8(0), (9, MAX_SIDE + 1)), str(MAX_SIDE)),
        (None, "video has ended"),
        ("frame.png", "got str"),
    ],
)
def test_check_frame_rejects_invalid_frame(frame, cause):
    with pytest.raises(InputError, match=cause):
        check_frame(frame)


@pytest.mark.parametrize("name", ["photo.jpg", "photo.png", "photo.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_check_frame_applies_exif_orientation(orientation, name, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).save(tmp_path / name, exif=exif)
    with Image.open(tmp_path / name) as image, Image.open(tmp_path / name) as reference:
        expected = ImageOps.exif_transpose(reference)
        np.testing.assert_array_equal(check_frame(image), expected)
    np.testing.assert_array_equal(check_frame(expected), expected)
