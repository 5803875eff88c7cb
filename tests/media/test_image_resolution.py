import pytest
from PIL import ExifTags, Image
from support import make_quadrants, save_image

import rmvit


def convert_and_read_dpi(source, output):
    rmvit.convert(source, output)
    with Image.open(output) as image:
        image.load()
        exif, tag = image.getexif(), ExifTags.Base
        return image.info.get("dpi") or (exif.get(tag.XResolution), exif.get(tag.YResolution))


@pytest.mark.parametrize(
    ("source", "output"), [("a.jpg", "b.png"), ("a.png", "b.webp"), ("a.tif", "b.jpg")]
)
def test_resolution_is_preserved(source, output):
    save_image(source, make_quadrants(), dpi=(300, 150))
    assert list(map(float, convert_and_read_dpi(source, output))) == pytest.approx([300, 150], 1e-3)


def test_exif_resolution_follows_orientation_and_unit():
    exif, tag = Image.Exif(), ExifTags.Base
    exif.update({tag.Orientation: 6, tag.XResolution: 100, tag.YResolution: 50})
    exif[tag.ResolutionUnit] = 3  # centimeters
    source = save_image("a.jpg", make_quadrants(), exif=exif)
    assert convert_and_read_dpi(source, "b.png") == pytest.approx((127, 254))


@pytest.mark.parametrize("source", ["a.jpg", "a.tif"])
def test_absent_resolution_stays_absent(source):
    assert convert_and_read_dpi(save_image(source, make_quadrants()), "b.png") == (None, None)
