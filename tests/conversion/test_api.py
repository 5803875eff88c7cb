import math
import tempfile
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from support import list_files, make_quadrants, save_image, write_video

import rmvit
from rmvit.conversion import converter

INVALID_PATHS = [3, b"a.png", "", "a\0.png", True, ["a.png"]]
INVALID_NUMBERS = ["1", True, math.nan, math.inf, 10**400, 1j, np.ones((2, 2))]
INVALID_MATTING_ARGUMENTS = {
    "model": INVALID_PATHS,
    "device": [None, 0, ["cpu"]],
    "downsample": INVALID_NUMBERS,
    "threads": [*INVALID_NUMBERS, 1.5],
}
INVALID_ARGUMENTS = {
    **INVALID_MATTING_ARGUMENTS,
    **dict.fromkeys(["input", "output"], (*INVALID_PATHS, None)),
    **dict.fromkeys(["matte", "keep", "drop"], INVALID_PATHS),
    **dict.fromkeys("quality start fps blur choke feather".split(), (*INVALID_NUMBERS, None)),
    "end": INVALID_NUMBERS,
    "background": [*INVALID_PATHS, np.zeros((4, 4, 3)), (np.ones(2), 0, 0), {"red": 1}],
    "format": [3, b"png", False],
    "despill": [None, False],
    "overwrite": ["no", "", None, 1, [False]],
    "cancel": [True, False, "no"],
    "progress": [3, True, False],
}


@pytest.mark.parametrize("name", INVALID_ARGUMENTS)
def test_convert_rejects_invalid_argument(name):
    arguments = {"input": save_image("in.png", make_quadrants()), "output": "out.png"}
    for value in INVALID_ARGUMENTS[name]:
        with pytest.raises(rmvit.OptionError, match=rf"\A{name} must be .*, got .+\Z"):
            rmvit.convert(**arguments | {name: value})
    assert list_files() == ["in.png"]


@pytest.mark.parametrize("name", INVALID_MATTING_ARGUMENTS)
def test_matter_rejects_invalid_argument(name):
    for value in INVALID_MATTING_ARGUMENTS[name]:
        with pytest.raises(rmvit.OptionError, match=f"^{name} must be"):
            rmvit.Matter(**{name: value})


def test_convert_accepts_numpy_scalars_fractions_and_path_likes():
    class CustomPath:
        def __fspath__(self):
            return "in.mp4"

    write_video("in.mp4")
    options = {"start": Fraction(2, 25), "end": np.float32(0.2), "background": CustomPath()}
    options |= {"choke": np.int8(100), "threads": np.int64(1), "overwrite": np.True_}
    assert rmvit.convert(CustomPath(), "out.mp4", **options).frames == 3


TIMES = st.floats(0, 0.5) | st.floats() | st.integers() | st.fractions() | st.text(max_size=3)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["in.mp4", "%d.png"]), TIMES, st.none() | TIMES)
@example("in.mp4", 1e9, None)
@example("in.mp4", 0, 5e-324)
@example("%d.png", 1e9, None)
def test_any_time_range_selects_its_frames_or_raises_one_line(source, start, end):
    if not Path("in.mp4").exists():
        rmvit.convert(write_video("in.mp4"), "%d.png")
    with tempfile.TemporaryDirectory() as directory:
        try:
            result = rmvit.convert(source, Path(directory, "out.mp4"), start=start, end=end)
        except (rmvit.OptionError, rmvit.InputError) as error:
            assert "\n" not in str(error) and not list_files(directory)
            if not isinstance(start, str) and not isinstance(end, str):
                assert not (0 <= start < 0.39 and (end is None or start + 1e-4 < end <= 1e9))
        else:
            assert abs(result.frames - 25 * (min(end or 1, 0.4) - start)) < 2


@pytest.mark.parametrize(
    "allocate",
    [
        lambda *arguments: np.empty(2**62, np.uint8),
        lambda *arguments: cv2.resize(np.zeros((1, 1, 4)), (2**26, 2**26)),
    ],
    ids=["numpy", "opencv"],
)
def test_allocation_failure_is_an_input_error_that_does_not_stop_a_batch(monkeypatch, allocate):
    run_pipeline = converter.run_pipeline

    def run_or_fail(frames, *arguments):
        frame = next(frames)
        return allocate() if frame.size.height > 48 else run_pipeline(iter([frame]), *arguments)

    monkeypatch.setattr(converter, "run_pipeline", run_or_fail)
    path = save_image("in/large.png", make_quadrants(50))
    save_image("in/small.png", make_quadrants())
    with pytest.raises(rmvit.InputError, match=r"^not enough memory to convert in.large\.png$"):
        rmvit.convert(path, "out.png")
    with pytest.raises(rmvit.BatchError) as raised:
        rmvit.convert("in", "out")
    assert list(raised.value.result.failures) == [path]
    assert list_files("out") == [".rmvit-batch.jsonl", "small.png"]
