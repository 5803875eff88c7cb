import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import list_files, run_cli, write_labeled_dataset, write_video

from rmvit.core.options import BUNDLED_WEIGHTS_PATH

REPOSITORY_ROOT = Path(__file__).parents[2]


def test_cli_import_does_not_load_numpy_av_or_torch():
    script = "import sys, rmvit.cli; print({'numpy', 'av', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize(
    "arguments",
    [
        "bench in.mp4 --json in.mp4",
        "evaluate . --sheet alpha/p0.png",
        "evaluate . --model own.safetensors --json own.safetensors",
        "samples tiny image/p0.jpg",
        "export own.safetensors --model own.safetensors",
    ],
)
def test_no_command_overwrites_its_input(arguments):
    write_video("in.mp4")
    write_labeled_dataset(".")
    shutil.copy(BUNDLED_WEIGHTS_PATH, "own.safetensors")
    expected = {name: Path(name).read_bytes() for name in list_files()}
    process = run_cli(*arguments.split(), "--overwrite")
    assert process.returncode == 1 and "is an input, and is never overwritten" in process.stderr
    assert {name: Path(name).read_bytes() for name in list_files()} == expected


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_documented_python_examples_run(page):
    write_video("talk.mp4", audio_codecs=["aac"])
    examples = re.findall(r"```python\n(.*?)```", (REPOSITORY_ROOT / page).read_text(), re.DOTALL)
    exec("\n".join(examples), {})
    assert examples and len(list_files()) > 1
