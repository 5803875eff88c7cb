from pathlib import Path

import numpy as np
import pytest
from support import (
    assert_quadrant_colors,
    make_quadrants,
    save_image,
    write_labeled_dataset,
    write_video,
)

from rmvit import InputError
from rmvit.datasets.foregrounds import read_rgba
from rmvit.datasets.layouts import open_dataset

MASK = np.zeros((48, 64), np.uint8)
MASK[10:30, 20:50] = 255


def read_single_clip(layout, **options):
    (clip,) = open_dataset(layout, Path("set"), **options)
    return read_rgba(clip, range(len(clip.image)))


@pytest.mark.parametrize(
    ("layout", "image", "alpha", "has_foreground"),
    [
        ("folder", "image/a.JPG", "alpha/a.png", False),
        ("folder", "image/clip/0.jpg", "alpha/clip/0.png", False),
        ("videomatte", "fgr/0000/00000.jpg", "pha/0000/00000.png", True),
        (
            "composites",
            "videomatte_static/0000/com/0.jpg",
            "videomatte_static/0000/pha/0.png",
            False,
        ),
        ("ppm", "image/a.jpg", "matte/a.png", False),
        ("p3m", "blurred_image/a.jpg", "mask/a.png", False),
        ("p3m", "original_image/a.jpg", "mask/a.png", False),
        ("distinctions", "FG/a.png", "GT/a.png", True),
    ],
)
def test_paired_layouts_read_image_and_alpha(layout, image, alpha, has_foreground):
    save_image(f"set/{image}", make_quadrants())
    save_image(f"set/{alpha}", MASK)
    (rgba,) = read_single_clip(layout)
    assert_quadrant_colors(rgba)
    assert np.array_equal(rgba[..., 3], MASK)
    assert (open_dataset(layout, Path("set"))[0].foreground is not None) == has_foreground


def test_video_matte_codec_noise_is_removed():
    write_video("set/fgr/0.mp4")
    write_video("set/pha/0.mp4", [np.dstack([MASK] * 3)] * 10)
    frames = read_single_clip("videomatte")
    assert len(frames) == 10 and np.array_equal(frames[9][..., 3], MASK)


def test_frames_are_in_natural_sort_order():
    for index in (10, 9, 100):
        save_image(f"set/clip/{index}.png", np.full((4, 4, 3), index, np.uint8))
    assert [rgba[0, 0, 0] for rgba in read_single_clip("dvm")] == [9, 10, 100]


def test_indoor_layout_reads_nested_images_as_separate_clips():
    for name in ("bar/a.jpg", "bar/b.jpg", "gym/a.jpg"):
        save_image(f"set/Images/{name}", make_quadrants())
    assert [clip.name for clip in open_dataset("indoor", Path("set"))] == [
        "bar/a",
        "bar/b",
        "gym/a",
    ]


def test_only_selects_listed_adobe_clips():
    write_labeled_dataset("set/Adobe-licensed images", 3, directories=("fg", "alpha"))
    write_labeled_dataset("set/Other", 1, directories=("fg", "alpha"))
    Path("set/people.txt").write_bytes(b"\xef\xbb\xbfp2.jpg\r\n\r\nOther/p0\r\n")
    names = [clip.name for clip in open_dataset("adobe", Path("set"), only="people.txt")]
    assert names == ["Adobe-licensed images/p2", "Other/p0"]
    Path("set/people.txt").write_text("p7.jpg")
    with pytest.raises(InputError, match=r"lists p7\.jpg"):
        open_dataset("adobe", Path("set"), only="people.txt")


def test_errors_name_the_invalid_file():
    write_labeled_dataset("set", 2)
    Path("set/image/p0.jpg").write_text("broken")
    with pytest.raises(InputError, match=r"image.p0\.jpg is corrupt"):
        read_single_clip("folder", match="p0")
    Path("set/alpha/p1.png").unlink()
    with pytest.raises(InputError, match=r"image.p1\.jpg has no matching file"):
        open_dataset("folder", Path("set"))
    Path("set/instances.json").write_text("[]")
    with pytest.raises(InputError, match=r"instances\.json is corrupt"):
        open_dataset("youtubevis", Path("set"))
