import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from rmvit.conversion import manifest
from rmvit.conversion.manifest import MANIFEST_NAME, BatchManifest
from rmvit.conversion.planning import ConversionTask
from rmvit.core.options import CompositingOptions, ConversionOptions, MattingOptions, OutputOptions
from rmvit.core.output_paths import OutputPath
from rmvit.core.sequence_manifest import find_unrecorded, get_manifest_path
from rmvit.core.sequence_pattern import SequencePattern

TASK = ConversionTask(Path("in.png"), (OutputPath(Path("out.png")),))


def load_manifest(*shared_files, **option_groups):
    return BatchManifest(Path(), ConversionOptions(**option_groups), list(shared_files))


@pytest.fixture(autouse=True)
def record_completed_task(use_temporary_directory):
    Path("in.png").touch()
    Path("out.png").touch()
    load_manifest().record_task(TASK)


@pytest.mark.parametrize(
    ("option_groups", "expected"),
    [
        ({"output": OutputOptions(format=".MP4", overwrite=True)}, True),
        ({"matting": MattingOptions(device="cpu", threads=1)}, True),
        ({"output": OutputOptions(quality=71)}, False),
        ({"matting": MattingOptions(downsample=0.5)}, False),
        ({"compositing": CompositingOptions(background="red")}, False),
    ],
)
def test_digest_depends_only_on_options_that_affect_outputs(option_groups, expected):
    assert load_manifest(**option_groups).is_complete(TASK) == expected


def test_digest_is_equal_for_int_and_float_values():
    load_manifest(compositing=CompositingOptions(feather=2)).record_task(TASK)
    assert load_manifest(compositing=CompositingOptions(feather=2.0)).is_complete(TASK)


def test_new_option_invalidates_entries_only_if_set(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class ExtendedOptions(MattingOptions):
        lookahead: int = 0

    defaults = ConversionOptions(matting=ExtendedOptions())
    monkeypatch.setattr(manifest, "ConversionOptions", lambda: defaults)
    assert load_manifest(matting=ExtendedOptions()).is_complete(TASK)
    assert not load_manifest(matting=ExtendedOptions(lookahead=1)).is_complete(TASK)


def test_entry_is_versioned_and_not_duplicated():
    load_manifest().record_task(TASK)
    assert json.loads(Path(MANIFEST_NAME).read_text())["version"] == 3


def test_truncated_line_is_ignored():
    with Path(MANIFEST_NAME).open("a") as file:
        file.write('\n{"version": 2, "dig')
    assert load_manifest().is_complete(TASK)


@pytest.mark.parametrize("background", ["RED", "#ff0000", "255,0,0", (255, 0, 0), [255, 0, 0]])
def test_digest_is_equal_for_spellings_of_one_color(background):
    load_manifest(compositing=CompositingOptions(background="red")).record_task(TASK)
    assert load_manifest(compositing=CompositingOptions(background=background)).is_complete(TASK)


def test_shared_file_is_identified_by_content():
    (path := Path("weights")).write_text("first")
    load_manifest(path).record_task(TASK)
    os.utime(path := path.rename("renamed"), (1, 1))
    assert load_manifest(path).is_complete(TASK)
    path.write_text("other")
    assert not load_manifest(path).is_complete(TASK)


def test_large_shared_file_is_identified_by_signature(monkeypatch):
    monkeypatch.setattr(manifest, "MAX_HASHED_BYTES", 4)
    (path := Path("background")).write_text("large")
    load_manifest(path).record_task(TASK)
    assert load_manifest(path).is_complete(TASK)
    os.utime(path, (1, 1))
    assert not load_manifest(path).is_complete(TASK)


def test_version_2_entry_is_accepted():
    for name in ("in.png", "out.png", "weights"):
        Path(name).touch()
        os.utime(name, (1, 1))
    digest = "aa66ec6611eab57d47c88060d9f4b431279cab2150652cdd5d29a7b08e8d5c3d"
    Path(MANIFEST_NAME).write_text(json.dumps({"version": 2, "digest": digest}))
    options = CompositingOptions(background="red", feather=1)
    assert load_manifest(Path("weights"), compositing=options).is_complete(TASK)


JSON_KEYS = st.sampled_from(["version", "digest", "files", "sha256", "0.png"])
JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | JSON_KEYS,
    lambda values: st.lists(values, max_size=3) | st.dictionaries(JSON_KEYS, values),
)


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.binary() | JSON_VALUES.map(lambda value: json.dumps(value).encode()))
@example(b"[" * 10**6)
@example(b'{"digest": "", "files": [[[]]], "sha256": [[[], 0]]}')
def test_corrupt_manifest_records_nothing_and_keeps_later_entries(data):
    Path(MANIFEST_NAME).write_bytes(data)
    assert not load_manifest().is_complete(TASK) and not load_manifest().is_recorded(
        Path("out.png")
    )
    load_manifest().record_task(TASK)
    assert load_manifest().is_complete(TASK)
    (frame := Path("0.png")).touch()
    get_manifest_path(pattern := SequencePattern.parse(Path("%d.png"))).write_bytes(data)
    assert find_unrecorded(pattern, [frame]) == [frame]
