import base64
import io
import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from support import make_quadrants, save_image, write_labeled_dataset

from rmvit import InputError
from rmvit.datasets.foregrounds import read_rgba
from rmvit.datasets.layouts import open_dataset

MASK = np.zeros((48, 64), np.uint8)
MASK[10:30, 20:50] = 255


def write_json(path, document):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(document))


def read_single_clip(layout, **options):
    (clip,) = open_dataset(layout, Path("set"), **options)
    return read_rgba(clip, range(len(clip.image)))


def test_aim_layout_selects_portraits():
    write_labeled_dataset("set", 2, directories=("original", "mask"))
    write_json(
        "set/aim_category_type.json", {"p0": {"category": "animal"}, "p1": {"category": "portrait"}}
    )
    assert [clip.name for clip in open_dataset("aim", Path("set"))] == ["p1"]


def test_coco_mask_includes_people_and_accessories():
    ids = np.zeros((48, 64, 3), np.uint8)
    ids[:5], ids[10:20, 20:50], ids[20:30, 20:50] = (9, 0, 0), (1, 2, 3), (0, 1, 0)
    save_image("set/panoptic_train2017/1.png", ids)
    save_image("set/train2017/1.jpg", make_quadrants())
    categories = {1 + 2 * 256 + 3 * 65536: 1, 256: 27, 9: 18}
    segments = [{"id": index, "category_id": category} for index, category in categories.items()]
    entries = [
        {"file_name": "1.png", "segments_info": segments},
        {"file_name": "2.png", "segments_info": segments[1:]},
    ]
    write_json("set/annotations/panoptic_train2017.json", {"annotations": entries})
    assert np.array_equal(read_single_clip("coco")[0][..., 3], MASK)


def test_supervisely_mask_combines_polygons_holes_and_bitmaps():
    bitmap = Image.fromarray(np.eye(3, dtype=np.uint8), "P")
    bitmap.putpalette([0, 0, 0, 255, 255, 255])
    bitmap.save(png := io.BytesIO(), "PNG", transparency=0)

    def make_rectangle(left, top, right, bottom):
        return [[left, top], [right, top], [right, bottom], [left, bottom]]

    objects = [
        {
            "classTitle": "person_poly",
            "points": {
                "exterior": make_rectangle(20, 10, 49, 29),
                "interior": [make_rectangle(30, 15, 34, 19)],
            },
        },
        {
            "classTitle": "person_bmp",
            "bitmap": {
                "origin": [5, 40],
                "data": base64.b64encode(zlib.compress(png.getvalue())).decode(),
            },
        },
        {
            "classTitle": "neutral",
            "points": {"exterior": make_rectangle(0, 0, 5, 5), "interior": []},
        },
    ]
    save_image("set/ds1/img/a.jpeg", make_quadrants())
    write_json("set/ds1/ann/a.jpeg.json", {"size": {"height": 48, "width": 64}, "objects": objects})
    expected = MASK.copy()
    expected[15:20, 30:35], expected[40:43, 5:8] = 0, 255 * np.eye(3)
    assert np.array_equal(read_single_clip("supervisely")[0][..., 3], expected)


def test_youtube_vis_decodes_compressed_and_uncompressed_rle():
    names = [f"v/{index}.jpg" for index in range(3)]
    for name in names:
        save_image(f"set/JPEGImages/{name}", make_quadrants())
    compressed = coco_mask.encode(np.asfortranarray(MASK // 255))
    compressed["counts"] = compressed["counts"].decode()
    column = {"size": [48, 64], "counts": [48, 48, 48 * 62]}
    annotations = [
        {"video_id": 1, "category_id": 26, "segmentations": [compressed, None, None]},
        {"video_id": 1, "category_id": 26, "segmentations": [None, column, None]},
        {"video_id": 1, "category_id": 3, "segmentations": [column] * 3},
    ]
    videos = [{"id": n, "file_names": names, "height": 48, "width": 64} for n in (1, 2)]
    write_json("set/instances.json", {"videos": videos, "annotations": annotations})
    first, second, third = (rgba[..., 3] for rgba in read_single_clip("youtubevis"))
    assert np.array_equal(first, MASK) and not third.any()
    assert second[:, 1].min() == 255 and np.count_nonzero(second) == 48


def write_youtube_vis_frame(segmentation):
    save_image("set/JPEGImages/v/0.jpg", make_quadrants())
    video = {"id": 1, "file_names": ["v/0.jpg"], "height": 48, "width": 64}
    annotation = {"video_id": 1, "category_id": 26, "segmentations": [segmentation]}
    write_json("set/instances.json", {"videos": [video], "annotations": [annotation]})


@pytest.mark.parametrize("density", [0, 0.002, 0.05, 0.5, 0.998, 1])
def test_youtube_vis_decodes_pycocotools_encoding(density):
    mask = np.random.default_rng(0).random((48, 64)) < density
    encoded = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    write_youtube_vis_frame(encoded | {"counts": encoded["counts"].decode()})
    assert np.array_equal(read_single_clip("youtubevis")[0][..., 3], 255 * mask)


@pytest.mark.parametrize("counts", [[], [10, 10], [48 * 64, 1], [-1, 48 * 64 + 1], "5"])
def test_youtube_vis_rejects_invalid_run_lengths(counts):
    write_youtube_vis_frame({"size": [48, 64], "counts": counts})
    with pytest.raises(InputError, match=r"0\.jpg do not encode a 64x48 mask"):
        read_single_clip("youtubevis")
