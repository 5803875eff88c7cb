import struct
import subprocess
import sys
import zlib
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms
from support import (
    QUADRANT_COLORS,
    assert_quadrant_colors,
    force_opaque_alpha,
    list_files,
    load_image,
    make_quadrants,
    sample_quadrants,
    save_image,
)

import rmvit
from rmvit.media.image_decoder import MAX_PIXEL_COUNT, open_image, read_still

# Maps an upright image to its stored form, for each EXIF orientation.
INVERSE_ORIENTATIONS = {
    2: lambda image: image[:, ::-1],
    3: lambda image: image[::-1, ::-1],
    4: lambda image: image[::-1],
    5: lambda image: image.transpose(1, 0, 2),
    6: np.rot90,
    7: lambda image: image[::-1, ::-1].transpose(1, 0, 2),
    8: lambda image: np.rot90(image, -1),
}


def convert_to_rgba(source, **options):
    rmvit.convert(source, "out.png", **force_opaque_alpha() | options)
    return load_image("out.png")


@pytest.mark.parametrize(
    "name", ["a.JPG", "a.png", "a.webp", "a.tiff", "a.avif", "a.bmp", "50%.png"]
)
def test_supported_formats_are_decoded(name):
    assert_quadrant_colors(
        convert_to_rgba(
            save_image(name, make_quadrants(), quality=95)
            if "tif" not in name
            else save_image(name, make_quadrants())
        )
    )


@pytest.mark.parametrize("orientation", INVERSE_ORIENTATIONS)
@pytest.mark.parametrize("name", ["in.jpg", "in.tif", "in.png"])
def test_exif_orientation_is_applied(orientation, name):
    exif = Image.Exif()
    exif[0x0112] = orientation
    result = convert_to_rgba(
        save_image(name, INVERSE_ORIENTATIONS[orientation](make_quadrants()), exif=exif)
    )
    assert result.shape == (48, 64, 4)
    assert_quadrant_colors(result)


def test_16_bit_grayscale_is_scaled():
    result = convert_to_rgba(save_image("in.png", make_quadrants()[..., 0].astype(np.uint16) * 257))
    assert_quadrant_colors(result, QUADRANT_COLORS[:, [0, 0, 0]], 0)


def test_cmyk_is_converted_to_rgb():
    Image.fromarray(make_quadrants()).convert("CMYK").save("in.jpg", quality=95)
    assert_quadrant_colors(convert_to_rgba("in.jpg"))


def test_icc_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"tXYZ").replace(b"gXYZ", b"rXYZ").replace(b"tXYZ", b"gXYZ")
    assert_quadrant_colors(
        convert_to_rgba(save_image("in.png", make_quadrants(), icc_profile=swapped)),
        QUADRANT_COLORS[:, [1, 0, 2]],
        1,
    )


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_input_alpha_is_preserved(mode):
    rgba = np.dstack([make_quadrants(), (make_quadrants()[..., 0] > 100) * np.uint8(255)])
    Image.fromarray(rgba).convert(mode).save("in.png")
    assert sample_quadrants(convert_to_rgba("in.png"))[:, 3].tolist() == [255, 0, 0, 255]


@pytest.mark.parametrize("name", ["in.jpg", "in.png", "in.webp"])
def test_truncated_image_is_rejected(name):
    data = save_image(
        name, np.random.default_rng(0).integers(0, 256, (99, 99, 3), np.uint8)
    ).read_bytes()
    Path(name).write_bytes(data[: len(data) // 2])
    with pytest.raises(rmvit.InputError, match=name):
        rmvit.convert(name, "out.png")
    assert list_files() == [name]


@pytest.mark.parametrize("side", [16_000, 40_000])
def test_image_above_max_pixel_count_is_rejected(side):
    data = bytearray(save_image("in.png", make_quadrants()).read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path("in.png").write_bytes(data)
    with pytest.raises(rmvit.InputError, match="more than 250 megapixels"):
        rmvit.convert("in.png", "out.png")


def test_import_does_not_change_pillow_limit():
    script = (
        "from PIL import Image; limit = Image.MAX_IMAGE_PIXELS; import rmvit.media.image_reader; "
        "print(Image.MAX_IMAGE_PIXELS == limit)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True"


@pytest.mark.parametrize("name", ["in.png", "in.tif", "in.webp", "in.avif"])
@pytest.mark.parametrize("limit", [100, None])
def test_image_above_pillow_limit_is_decoded_and_limit_is_restored(name, limit, monkeypatch):
    path = save_image(name, make_quadrants())
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    assert read_still(path).size == (48, 64)
    assert limit == Image.MAX_IMAGE_PIXELS


def test_pillow_limit_is_restored_after_last_image_closes():
    path, limit = save_image("in.png", make_quadrants()), Image.MAX_IMAGE_PIXELS
    with ExitStack() as first, ExitStack() as second:
        first.enter_context(open_image(path))
        second.enter_context(open_image(path))
        first.close()
        assert Image.MAX_IMAGE_PIXELS == MAX_PIXEL_COUNT
    with pytest.raises(rmvit.InputError, match="cannot read"):
        read_still(Path("missing.png"))
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_jpeg_without_end_marker_is_decoded_only_if_complete(options):
    noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    path = save_image("in.jpg", noise, **options)
    data, expected = path.read_bytes(), read_still(path).planes[0]
    for trailer in (b"", b"\0\0\1\2\xff\xc0\0\1 trailer"):
        path.write_bytes(data[:-2] + trailer)
        np.testing.assert_array_equal(read_still(path).planes[0], expected)
    for length in range(700, len(data) - 4, 7):
        path.write_bytes(data[:length])
        with pytest.raises(rmvit.InputError, match=r"in\.jpg"):
            read_still(path)
