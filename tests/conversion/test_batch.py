import threading
from pathlib import Path

import numpy as np
import pytest
from support import list_files, load_image, make_quadrants, run_cli, save_image, write_video

import rmvit
from rmvit.core import thread_allocation

MANIFEST_NAME = ".rmvit-batch.jsonl"


@pytest.fixture
def input_directory():
    write_video("in/day 1/take.MOV")
    for name in ("a.jpg", "a.png", "shot%03d.png"):
        save_image(f"in/{name}", make_quadrants())
    Path("in/notes.txt").write_text("not an image")
    Path("in/._a.jpg").write_text("AppleDouble metadata")
    return Path("in")


def test_batch_mirrors_inputs_in_default_formats(input_directory):
    result = rmvit.convert(input_directory, "out", matte="mattes")
    expected = ["a.jpg.png", "a.png.png", "day 1/take.mp4", "shot%03d.png"]
    assert list_files("out") == [MANIFEST_NAME, *expected] and list_files("mattes") == expected
    assert result.frames == 13 and result.ignored == [Path("in/notes.txt")]


@pytest.mark.parametrize(
    ("format", "expected"),
    [("mov", {"a.jpg.png", "day 1/take.mov"}), ("webp", {"a.jpg.webp", "day 1/take/000009.webp"})],
)
def test_format_option_selects_output_extensions(input_directory, format, expected):
    rmvit.convert(input_directory, "out", format=format)
    assert expected < set(list_files("out"))


def test_sequence_output_does_not_collide_with_input_subdirectory():
    write_video("in/take.mp4")
    save_image("in/take/000000.png", make_quadrants())
    rmvit.convert("in", "out", format="png", overwrite=True)
    assert {"take.mp4/000000.png", "take/000000.png"} < set(list_files("out"))


def test_batch_continues_after_corrupt_input_and_resumes(input_directory):
    Path("in/0.mp4").write_text("broken")
    process = run_cli("convert", input_directory, "in/out")
    assert process.returncode == 1
    assert "in/0.mp4 is damaged" in process.stderr and "1 of 5 files failed" in process.stderr
    write_video("in/0.mp4")
    result = rmvit.convert(input_directory, "in/out")
    assert result.outputs == [Path("in/out/0.mp4")] and len(result.skipped) == 4


def test_batch_skips_only_unchanged_tasks(input_directory):
    rmvit.convert(input_directory, "out")
    save_image("in/a.jpg", make_quadrants()[::-1])
    Path("out/a.png.png").unlink()
    with pytest.raises(rmvit.BatchError) as raised:
        rmvit.convert(input_directory, "out")
    assert raised.value.result.outputs == [Path("out/a.png.png")]
    assert "use --overwrite" in str(raised.value.result.failures[Path("in/a.jpg")])
    assert len(rmvit.convert(input_directory, "out", overwrite=True, background="red").outputs) == 4
    assert len(rmvit.convert(input_directory, "out", overwrite=True, background="red").skipped) == 4


def test_images_do_not_share_recurrent_state(sample_frames):
    for number in range(2):
        save_image(f"in/{number}.png", sample_frames[number])
    rmvit.convert("in", "out")
    rmvit.convert("in/1.png", "alone.png")
    assert np.array_equal(load_image("out/1.png"), load_image("alone.png"))


@pytest.mark.parametrize("threads", [1, 3])
def test_images_are_reported_and_published_in_order_until_cancelled(monkeypatch, threads):
    monkeypatch.setattr(thread_allocation, "get_cpu_count", lambda: 3)
    for number in range(1, 9):
        save_image(f"in/{number}.png", make_quadrants(40 + number))
    calls, thread_count = [], threading.active_count()

    def record_progress(update):
        calls.append((update.number, threading.current_thread()))

    with pytest.raises(rmvit.Cancelled):
        rmvit.convert(
            "in", "out", threads=threads, progress=record_progress, cancel=lambda: len(calls) > 2
        )
    assert calls == [(number, threading.current_thread()) for number in (1, 2, 3)]
    assert (
        list_files("out") == [MANIFEST_NAME, "1.png", "2.png"]
        and threading.active_count() == thread_count
    )
    assert len(rmvit.convert("in", "out", threads=threads).skipped) == 2
    assert [len(load_image(f"out/{number}.png")) for number in range(1, 9)] == list(range(41, 49))


def test_truncated_image_does_not_affect_other_tasks():
    noise = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    _, truncated_path, _ = (save_image(f"in/{name}.jpg", noise) for name in "abc")
    truncated_path.write_bytes(truncated_path.read_bytes()[:3000])
    with pytest.raises(rmvit.BatchError) as raised:
        rmvit.convert("in", "out")
    assert list(raised.value.result.failures) == [truncated_path]
    assert list_files("out") == [MANIFEST_NAME, "a.png", "c.png"]


@pytest.mark.parametrize(
    ("output", "message"),
    [("in", "must be separate directories"), ("out.mp4", "must be a directory")],
)
def test_batch_rejects_invalid_output_directory(input_directory, output, message):
    with pytest.raises(rmvit.OptionError, match=message):
        rmvit.convert(input_directory, output, overwrite=True)


def test_dangling_symlink_fails_only_its_own_task():
    save_image("in/b.png", make_quadrants())
    Path("in/a.png").symlink_to("absent.png")
    with pytest.raises(rmvit.BatchError) as raised:
        rmvit.convert("in", "out")
    assert "no such file" in str(raised.value.result.failures[Path("in/a.png")])
    assert raised.value.result.outputs == [Path("out/b.png")]


def test_batch_follows_directory_links_and_reports_cycles():
    save_image("in/a.png", make_quadrants())
    save_image("other/b.png", make_quadrants())
    save_image("out/old/c.png", make_quadrants())
    links = {"in/day": "../other", "other/back": "../in", "in/up": "..", "in/done": "../out/old"}
    for link, target in links.items():
        Path(link).symlink_to(target)
    process = run_cli("convert", "in", "out")
    assert process.returncode == 0
    assert list_files("out") == [MANIFEST_NAME, "a.png", "day/b.png", "old/c.png"]
    for link in ("in/day/back", "in/up", "in/done"):
        assert f"ignored {link}: it links to" in process.stderr


@pytest.mark.parametrize("target", ["other", "other/best"])
def test_batch_preserves_originals_in_linked_directory(target):
    save_image("in/p.png", make_quadrants())
    expected = save_image("other/best/p.png", make_quadrants()).read_bytes()
    Path("in/link").symlink_to(Path(target).absolute())
    with pytest.raises(rmvit.BatchError) as raised:
        rmvit.convert("in", "other/best", overwrite=True)
    assert "is never overwritten" in str(raised.value.result.failures[Path("in/p.png")])
    assert Path("other/best/p.png").read_bytes() == expected
