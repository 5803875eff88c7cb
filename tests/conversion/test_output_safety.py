import os
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support import (
    build_command,
    list_files,
    make_quadrants,
    run_cli,
    save_image,
    wait_until,
    write_video,
)

import rmvit

requires_posix = pytest.mark.skipif(
    sys.platform == "win32", reason="needs POSIX signals and limits"
)


def reset_signal_handlers():
    """Undo the SIG_IGN that a shell's background job, or nohup, passes on to its children."""
    for signal_number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_DFL)


def test_existing_output_is_replaced_only_with_overwrite():
    write_video("in.mp4")
    Path("matte.mkv").write_text("original")
    with pytest.raises(rmvit.OutputError, match=r"matte\.mkv exists; use --overwrite"):
        rmvit.convert("in.mp4", "out.mp4", matte="matte.mkv")
    assert list_files() == ["in.mp4", "matte.mkv"]
    rmvit.convert("in.mp4", "out.mp4", matte="matte.mkv", overwrite=True)
    assert Path("matte.mkv").read_bytes() != b"original"


def test_file_created_during_conversion_is_preserved():
    with pytest.raises(rmvit.OutputError, match="exists"):
        rmvit.convert(
            write_video("in.mp4"),
            "out.mp4",
            progress=lambda _: Path("out.mp4").write_text("original"),
        )
    assert Path("out.mp4").read_text() == "original"


@pytest.mark.parametrize(
    ("source", "output", "options"),
    [
        ("f1.png", "f1.png", {}),
        ("f1.png", "link.png", {}),
        ("f1.png", "sub/../f1.png", {}),
        ("f1.png", "out.png", {"matte": "f1.png"}),
        ("f1.png", "f2.png", {"background": "f2.png"}),
        ("f1.png", "f2.png", {"keep": "f2.png"}),
        ("f%d.png", "f%d.png", {}),
        ("f%d.png", "f2.png", {}),
        ("f1.png", "new/../f1.png", {}),
    ],
)
def test_inputs_are_never_overwritten(source, output, options):
    expected = [save_image(name, make_quadrants()).read_bytes() for name in ("f1.png", "f2.png")]
    os.link("f1.png", "link.png")
    Path("sub").mkdir()
    with pytest.raises(rmvit.OutputError, match="is an input, and is never overwritten"):
        rmvit.convert(source, output, overwrite=True, **options)
    assert [Path(name).read_bytes() for name in ("f1.png", "f2.png")] == expected


@pytest.mark.parametrize(
    ("output", "matte"),
    [("a.mp4", "./a.mp4"), ("a.mp4", "A.MP4"), ("%d.png", "%03d.png"), ("%d.png", "7.png")],
)
def test_two_outputs_cannot_share_a_path(output, matte):
    with pytest.raises(rmvit.OptionError, match="the same file"):
        rmvit.convert(write_video("in.mp4"), output, matte=matte)


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("out.mp4", {"background": "transparent"}, r"with alpha: \.mov, \.webm, \.png, \.webp"),
        ("out.avi", {}, r"use \.mp4"),
        ("out.mp4", {"background": "beach.jpg"}, "no such file, and not a color"),
        ("out.mp4", {"background": "300,0,0"}, r"0 to 255, got \(300, 0, 0\)"),
        ("out.mp4", {"backgrond": "blur"}, "did you mean 'background'"),
        ("out.mp4", {"start": 2, "end": 1}, "must be greater than start"),
        ("out.mp4", {"keep": "in.mp4/x.png"}, "no such file"),
        ("in.mp4/out.mp4", {}, "cannot write"),
        ("x" * 300 + ".mp4", {}, "File name too long"),
    ],
)
def test_invalid_arguments_are_rejected_before_first_frame(output, options, message):
    with pytest.raises(rmvit.RmvitError, match=message):
        rmvit.convert(write_video("in.mp4"), output, progress=pytest.fail, **options)
    assert list_files() == ["in.mp4"]


def test_mask_with_different_aspect_ratio_is_rejected():
    with pytest.raises(rmvit.InputError, match=r"is 48x64; expected the aspect ratio of 64x48"):
        rmvit.convert(
            write_video("in.mp4"), "out.mp4", drop=save_image("mask.png", make_quadrants(64, 48))
        )


@pytest.mark.parametrize("output", ["out.mp4", "out/%d.png"])
def test_cancellation_leaves_no_files_or_threads(output):
    cancel, thread_count = threading.Event(), threading.active_count()
    with pytest.raises(rmvit.Cancelled):
        rmvit.convert(write_video("in.mp4"), output, progress=lambda _: cancel.set(), cancel=cancel)
    assert list_files() == ["in.mp4"] and threading.active_count() == thread_count


@requires_posix
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_signal_preserves_existing_output(signal_name):
    write_video("in.mp4", [make_quadrants()] * 3000)
    Path("out.mp4").write_text("original")
    process = subprocess.Popen(
        build_command("convert", "in.mp4", "out.mp4", "--overwrite"),
        stderr=subprocess.PIPE,
        preexec_fn=reset_signal_handlers,
    )
    wait_until(lambda: list(Path().glob(".out*/output.part")))
    process.send_signal(getattr(signal, signal_name))
    assert b"Traceback" not in process.communicate()[1] and process.returncode
    assert Path("out.mp4").read_text() == "original"
    if signal_name == "SIGKILL":
        rmvit.convert("in.mp4", "out.mp4", end=0.1, overwrite=True)
    assert sorted(os.listdir()) == ["in.mp4", "out.mp4"]  # noqa: PTH208


@requires_posix
@pytest.mark.parametrize("format", ["mp4", "png"])
def test_resumed_batch_removes_temporary_files_of_killed_run(format):
    write_video("in/day/long.mp4", [make_quadrants()] * 3000)
    save_image("in/photo.png", make_quadrants())
    arguments = "convert", "in", "out", "--matte", "mattes", "--format", format
    with subprocess.Popen(build_command(*arguments)) as process:
        wait_until(lambda: list(Path().glob("mattes/day/**/output.part")))
        process.kill()
    write_video("in/day/long.mp4")
    assert rmvit.convert("in", "out", matte="mattes", format=format).skipped == [
        Path("in/photo.png")
    ]
    assert not list(Path().rglob("*.part"))


@requires_posix
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400], ids=oct)
@pytest.mark.parametrize("output", ["out.mp4", "%d.png"])
def test_overwrite_preserves_mode_and_hides_incomplete_output(output, mode):
    paths = [Path(output.replace("%d", "0")), Path("matte.mkv")]
    for path in paths:
        path.touch()
        path.chmod(mode)

    def check_private(update):
        assert [path.stat().st_mode & 0o777 for path in Path().glob(".*.part")] == [0o700] * 2

    source = write_video("in.mp4")
    rmvit.convert(source, output, matte="matte.mkv", overwrite=True, progress=check_private)
    assert all(path.stat().st_size and path.stat().st_mode & 0o777 == mode for path in paths)


@requires_posix
@pytest.mark.parametrize("output", ["out.mp4", "out.mov", "out0.png"])
def test_write_failure_preserves_existing_output(output):
    import resource

    frames = list(np.random.default_rng(0).integers(0, 256, (5, 48, 64, 3), np.uint8))
    options = ["--background", save_image("noise.png", frames[0]), "--overwrite"]
    write_video("in.mp4", frames)
    Path(output).write_text("original")
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2000, 2000))
    process = run_cli(
        "convert", "in.mp4", output.replace("0", "%d"), *options, preexec_fn=limit_file_size
    )
    assert process.returncode == 1 and process.stderr.startswith("rmvit: cannot write out")
    assert process.stderr.count("\n") == 1
    assert (
        list_files() == ["in.mp4", "noise.png", output] and Path(output).read_text() == "original"
    )
