"""No output replaces an original, and only files that rmvit wrote are deleted."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import get_manifest_name, list_files, make_quadrants, save_image, write_video

import rmvit

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


def read_files(directory="."):
    return {name: Path(directory, name).read_bytes() for name in list_files(directory)}


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    ("output", "matte"), [("shoot/best", None), ("link", None), ("out", "shoot/best")]
)
def test_batch_preserves_originals_in_nested_output_directory(output, matte, overwrite):
    save_image("shoot/p.png", make_quadrants())
    save_image("shoot/best/p.png", make_quadrants()[::-1])
    Path("link").symlink_to("shoot/best")
    expected = read_files("shoot")
    with pytest.raises(rmvit.BatchError) as raised:
        rmvit.convert("shoot", output, matte=matte, overwrite=overwrite)
    message = str(raised.value.result.failures[Path("shoot/p.png")])
    assert "inside the input directory shoot" in message and "--overwrite" not in message
    assert read_files("shoot") == expected


def test_batch_replaces_only_unmodified_nested_outputs():
    save_image("shoot/p.png", make_quadrants())
    rmvit.convert("shoot", "shoot/best")
    assert rmvit.convert("shoot", "shoot/best", background="red", overwrite=True).frames == 1
    expected = save_image("shoot/best/p.png", make_quadrants(20, 20)).read_bytes()
    with pytest.raises(rmvit.BatchError):
        rmvit.convert("shoot", "shoot/best", overwrite=True)
    assert Path("shoot/best/p.png").read_bytes() == expected


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
@pytest.mark.parametrize("name", ["a.png", ".rmvit-batch.jsonl"])
def test_batch_does_not_write_to_link_to_input(create_link, name):
    save_image("in/a.png", make_quadrants())
    Path("out").mkdir()
    create_link(save_image("in/b.png", make_quadrants()).resolve(), f"out/{name}")
    expected = read_files("in")
    with pytest.raises(rmvit.RmvitError) as raised:
        rmvit.convert("in", "out", overwrite=True)
    errors = raised.value.result.failures.values() if name == "a.png" else [raised.value]
    assert ["is an input" in str(error) for error in errors] == [True]
    assert read_files("in") == expected


@pytest.mark.parametrize(("output", "matte"), [("f0.png", "f1.png"), ("f%d.png", None)])
def test_overwrite_is_not_suggested_if_any_output_is_an_input(output, matte):
    save_image("f0.png", make_quadrants())
    with pytest.raises(rmvit.OutputError, match=r"f1\.png is an input"):
        rmvit.convert(save_image("f1.png", make_quadrants()), output, matte=matte)


@pytest.mark.parametrize("overwrite", [False, True])
def test_unrecorded_file_matching_pattern_is_rejected_before_first_frame(overwrite):
    write_video("in.mp4")
    save_image("ph/20240101.png", make_quadrants())
    expected = read_files()
    with pytest.raises(rmvit.OutputError, match=r"20240101\.png matches .* not recorded"):
        rmvit.convert("in.mp4", "ph/%d.png", overwrite=overwrite, progress=pytest.fail)
    assert read_files() == expected


@pytest.mark.parametrize("change", ["edit frame", "delete manifest", "corrupt manifest"])
def test_unrecorded_stale_frames_are_rejected(change):
    rmvit.convert(write_video("in.mp4"), "out/%d.png")
    manifest_path = Path("out", get_manifest_name("out/%d.png"))
    if change == "edit frame":
        save_image("out/9.png", make_quadrants(20, 20))
    elif change == "delete manifest":
        manifest_path.unlink()
    else:
        manifest_path.write_text("[")
    expected = read_files()
    with pytest.raises(rmvit.OutputError, match="not recorded as rmvit's output"):
        rmvit.convert("in.mp4", "out/%d.png", end=0.3, overwrite=True)
    assert read_files() == expected
    assert rmvit.convert("in.mp4", "out/%d.png", overwrite=True).frames == 10


def test_version_1_manifest_resumes_and_its_outputs_become_replaceable():
    shutil.copytree(STORED_DIRECTORY / "batch-1", ".", dirs_exist_ok=True)
    shutil.copy(STORED_DIRECTORY / "weights-1.safetensors", ".")
    for name, mtime in json.loads(Path("mtimes.json").read_text()).items():
        os.utime(name, ns=(mtime, mtime))
    Path("out").rename("in/out")
    options = {"format": "png", "model": "weights-1.safetensors"}
    result = rmvit.convert("in", "in/out", **options)
    assert result.skipped == [Path("in/clip.mp4"), Path("in/photo.png")] and not result.outputs
    expected = read_files()
    assert len(rmvit.convert("in", "in/out", **options).skipped) == 2 and read_files() == expected
    assert rmvit.convert("in", "in/out", end=0.1, overwrite=True, **options).frames == 2
    assert list_files("in/out/clip") == [get_manifest_name("%06d.png"), "000000.png"]
