import dataclasses
import inspect
import os
import re
from pathlib import Path
from unittest import mock

import pytest
from support import (
    list_files,
    make_quadrants,
    read_video,
    run_cli,
    save_image,
)

import rmvit
from rmvit.benchmark.input_clips import SAMPLE_VIDEO_PATH
from rmvit.cli.convert import convert
from rmvit.core.options import ConversionOptions

REPOSITORY_ROOT = Path(__file__).parents[2]


def test_convert_prints_progress_and_device_name():
    terminal_env = {**os.environ, "FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "120"}
    process = run_cli(
        "convert", SAMPLE_VIDEO_PATH, "out.mp4", "--background", "blur", env=terminal_env
    )
    assert process.returncode == 0 and len(read_video("out.mp4").frames) == 50
    assert re.search(r"/50.* FPS on CPU.*\d:\d\d:\d\d", process.stderr)
    assert re.search(r"out\.mp4: 50 frames in .* on CPU \(OpenVINO\)\n$", process.stderr)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.mp4", "absent.mp4: no such file"),
        ("empty.mp4", "empty.mp4 is damaged, unfinished, or not a video"),
        ("empty.jpg", "empty.jpg is damaged, or not an image"),
        ("[b]\x1b\n.mp4", r"[b]\x1b\n.mp4: no such file"),
    ],
)
def test_convert_reports_invalid_input_in_one_line(name, message):
    for filename in ("empty.jpg", "empty.mp4"):
        Path(filename).touch()
    process = run_cli("convert", name, "out.mp4")
    assert process.returncode == 1 and process.stderr.startswith(f"rmvit: {message}")
    assert process.stderr.count("\n") == 1 and len(list_files()) == 2


def test_cli_api_and_docs_have_the_same_options():
    groups = dataclasses.asdict(ConversionOptions()).values()
    defaults = {name: value for group in groups for name, value in group.items()}
    parameters = list(inspect.signature(convert).parameters.values())[2:]
    assert {parameter.name: parameter.default for parameter in parameters} == defaults
    assert rmvit.convert.__kwdefaults__ == defaults | {"progress": None, "cancel": None}
    documentation = (REPOSITORY_ROOT / "docs/convert.md").read_text()
    assert [name for name in defaults if f"`--{name}" not in documentation] == []


def test_convert_forwards_every_option(monkeypatch):
    convert_mock = mock.Mock(return_value=rmvit.Result(seconds=1.0))
    monkeypatch.setattr(rmvit, "convert", convert_mock)
    expected = {name: object() for name in list(inspect.signature(convert).parameters)[2:]}
    convert(Path("in"), Path("out"), **expected)
    convert_mock.assert_called_once_with(Path("in"), Path("out"), progress=mock.ANY, **expected)


@pytest.mark.parametrize("flags", [[], ["-v"]])
def test_diagnostics_are_printed_only_if_verbose(flags):
    process = run_cli(*flags, "convert", save_image("in.png", make_quadrants()), "out.png")
    assert process.returncode == 0
    assert ("device auto: using the CPU" in process.stderr) == bool(flags)
