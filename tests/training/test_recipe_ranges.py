"""Every value in a recipe is either accepted or rejected by name; none causes a traceback."""

import math
import re
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rmvit import RmvitError
from rmvit.core.errors import InputError, OptionError
from rmvit.training.dataset_cache import open_datasets
from rmvit.training.recipe import Loss, read_recipe

# The frozen recipe sets keys of every table, including both kinds of encoder block.
BASE_TOML = (Path(__file__).parents[1] / "stored" / "recipe-1.toml").read_text()
SCENE_PROBABILITIES = (
    "occlusion clutter hanging camouflage gaps seats prints turned darker_skin motion_blur "
    "compression"
).split()
FUZZ_SETTINGS = settings(
    max_examples=300,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def read_edited_recipe(header, entry):
    """Read `BASE_TOML` with `entry` added to, or replacing its key in, the table at `header`."""
    text = re.sub(rf"(?m)^{entry.split()[0]} = .*\n", "", BASE_TOML)
    before, _, after = text.partition(header) if header else ("", "", text)
    Path("mine.toml").write_text(f"{before}{header}\n{entry}\n{after}")
    return read_recipe("mine.toml")


INVALID_ENTRIES = {
    "": """version = 0; warmup = -1; clip_norm = 0; clip_norm = -1; weight_decay = -0.1;
        cache_gigabytes = -1; cache_gigabytes = inf; average = 1; save_every = 0; seed = -1;
        seed = 99999999999999999999""",
    "[architecture]": """stem = 0; top = -8; bottleneck = 5; decoder = [4, 3, 4];
        inputs = [0, 2, 2]; carafe_window = 1; carafe_window = 4; carafe_encoders = [1, 2, 1];
        carafe_compressed = 5; guide_epsilon = inf""",
    "[loss]": "; ".join(f"{name} = -1" for name in Loss.__struct_fields__),
    "[scene.pasted]": "; ".join(
        f"{name} = {value}" for name in SCENE_PROBABILITIES for value in (7, -0.1, "nan")
    )
    + """; occluders = { people = -1 }; garments = { people = 0 }; base = { people = inf };
        base = {}; count = [2, 1]; count = [0, 1000]; scale = [0, 1]; scale = [1, 0.5]""",
    "[[stage]]": """rate = [7, 0]; rate = [0, -1]; backbone_rate = -1; frozen = 6; steps = -1;
        steps = 99999999999999999999; epochs = -1""",
    "[[stage.batch]]": """cuts = 1.5; view = [1e-300, 1]; view = [1, 500]; size = [48, 100000];
        size = [-48, 40]; clips = 1000000; frames = 0; carry = []; carry = [0]; downsample = 2;
        scenes = { pasted = -1 }""",
}


@pytest.mark.parametrize(
    ("header", "entry"),
    [(h, entry.strip()) for h, entries in INVALID_ENTRIES.items() for entry in entries.split(";")],
)
def test_out_of_range_value_is_rejected_by_name(header, entry):
    pattern = rf"^mine\.toml.*\b{entry.split()[0]}\b.*(, got |unknown value)"
    with pytest.raises(OptionError, match=pattern):
        read_edited_recipe(header, entry)


@pytest.mark.parametrize("value", [0, 1])
def test_probability_bounds_are_inclusive(value):
    assert read_edited_recipe("[scene.pasted]", f"gaps = {value}").scene["pasted"].gaps == value


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stride = 1", "stride = 2", r"strides of stages must be .*, got \[2, 2, 2, 2, 2\]"),
        ("kernel = 3", "kernel = 4", "kernel: unknown value '4'; choose from 1, "),
        ("width = 4", "width = 0", "width: expected `int` >= 1, got 0"),
        ("cross_entropy = 1.0", "l1 = 0\nlaplacian = 0\ncoherence = 0", "needs a loss weight"),
    ],
)
def test_untrainable_recipe_is_rejected(old, new, message):
    Path("mine.toml").write_text(BASE_TOML.replace(old, new))
    with pytest.raises(OptionError, match=message):
        read_recipe("mine.toml")


def test_coherence_alone_needs_several_frames():
    text = BASE_TOML.replace("cross_entropy = 1.0", "l1 = 0\nlaplacian = 0")
    Path("mine.toml").write_text(text)
    assert read_recipe("mine.toml").loss == Loss(0, 0, 5)
    Path("mine.toml").write_text(text.replace("frames = 2", "frames = 1"))
    with pytest.raises(OptionError, match="coherence counts only if"):
        read_recipe("mine.toml")


def test_unknown_home_directory_raises_input_error():
    Path("mine.toml").write_text(BASE_TOML.replace('path = "."', 'path = "~no-such-user/set"'))
    with pytest.raises(InputError, match="no such directory"):
        open_datasets(read_recipe("mine.toml"), Path())


def test_deeply_nested_toml_raises_input_error():
    Path("mine.toml").write_text("seed = " + "[" * 5000 + "]" * 5000)
    with pytest.raises(InputError, match="cannot read mine"):
        read_recipe("mine.toml")


def list_numbers(value):
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [number for item in items for number in list_numbers(item)]
    return [value] if isinstance(value, int | float) else []


def assert_accepted_or_rejected(text):
    Path("mine.toml").write_text(text, "utf-8")
    try:
        recipe = read_recipe("mine.toml")
    except RmvitError as error:
        assert "mine.toml" in str(error)
    else:
        assert all(0 <= number < math.inf for number in list_numbers(msgspec.to_builtins(recipe)))


KEYS = sorted(
    {*re.findall(r"(\w+) =", BASE_TOML), *SCENE_PROBABILITIES, "extends", "scene", "loss"}
)
TOML_VALUES = st.recursive(
    st.integers().map(str)
    | st.floats().map(repr)
    | st.sampled_from(["true", '""', '"tiny"', '"relu"', "2024-01-01", "07:00:00"]),
    lambda values: (
        st.lists(values, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.builds("{{ {} = {} }}".format, st.sampled_from(KEYS), values)
    ),
    max_leaves=4,
)
VALUE_SPANS = [
    match.span()
    for pattern in (r"(?<== )[^\s\[{,]+", r"(?<== )[\[{].*[\]}](?=\n)", r"(?<=\[)\d+")
    for match in re.finditer(pattern, BASE_TOML)
]


@FUZZ_SETTINGS
@given(st.sampled_from(VALUE_SPANS), TOML_VALUES)
def test_fuzz_replaced_value(span, value):
    assert_accepted_or_rejected(BASE_TOML[: span[0]] + value + BASE_TOML[span[1] :])


@FUZZ_SETTINGS
@given(st.sampled_from(range(BASE_TOML.count("\n"))), st.sampled_from(KEYS), TOML_VALUES)
def test_fuzz_replaced_line(index, key, value):
    lines = BASE_TOML.splitlines()
    lines[index] = f"{key} = {value}"
    assert_accepted_or_rejected("\n".join(lines))


@FUZZ_SETTINGS
@given(st.integers(0, len(BASE_TOML)), st.integers(0, 40), st.text(max_size=4))
def test_fuzz_replaced_text(start, length, text):
    assert_accepted_or_rejected(BASE_TOML[:start] + text + BASE_TOML[start + length :])
