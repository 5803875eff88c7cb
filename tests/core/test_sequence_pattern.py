from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import list_files, make_quadrants, save_image

import rmvit
from rmvit.core.sequence_pattern import SequencePattern

FRAGMENTS = st.sampled_from([*"%d0149 ._-é٤²\n[*", "%d", "%04d", "%00d", "%%"])
STEMS = st.lists(FRAGMENTS, max_size=6).map("".join)


@settings(max_examples=300)
@given(STEMS, STEMS, st.integers(0, 10**12))
def test_parse_index_inverts_format_filename(stem, other_stem, index):
    pattern = SequencePattern.parse(Path("frames", f"a{stem}.png"))
    if pattern is None:
        assert "%04d" not in stem and not stem.endswith("%d")
        return
    assert pattern.parse_index(pattern.format_filename(index)) == index
    for filename in (f"{other_stem}.png", pattern.prefix + other_stem + pattern.suffix):
        parsed_index = pattern.parse_index(filename)
        assert parsed_index is None or pattern.format_filename(parsed_index) == filename


def test_padded_placeholder_takes_precedence():
    assert SequencePattern.parse(Path("50%d off %03d.png")).format_filename(7) == "50%d off 007.png"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("50%d off.png", "50%d off.png"),
        ("100%d.jpg", "100%d.jpg"),
        ("%d.png", "0.png"),
        ("f%03d.png", "f000.png"),
    ],
)
def test_still_output_name_is_literal_if_ambiguous(name, expected):
    rmvit.convert(save_image("in.png", make_quadrants()), f"out/{name}")
    assert [name for name in list_files("out") if not name.startswith(".")] == [expected]
