import pickle
import tempfile
import unicodedata
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from support import make_quadrants, save_image

from rmvit.conversion.planning import assign_output_stems, plan_batch, plan_file
from rmvit.core.errors import OptionError
from rmvit.core.options import OutputOptions
from rmvit.core.output_paths import OutputPath


@given(
    st.sets(
        st.from_regex(r"[aA](\.png|\.jpg|\.PNG|-2){0,2}\.(png|jpg)", fullmatch=True), max_size=12
    )
)
def test_assign_output_stems_returns_unique_stems(names):
    stems = assign_output_stems({Path(name): [".png"] for name in sorted(names)})
    assert len({str(stem).lower() for stem in stems.values()}) == len(names)


def test_plan_batch_returns_picklable_tasks_and_writes_nothing():
    save_image("in/still.png", make_quadrants())
    second_frame = Image.fromarray(make_quadrants()[::-1].copy())
    save_image("in/animation.png", make_quadrants(), save_all=True, append_images=[second_frame])
    Path("in/video.mov").touch()
    options = OutputOptions(format="gif", matte="mattes")
    tasks = plan_batch(Path("in"), Path("out"), options, lambda: False).tasks
    assert [
        (task.index, *(path.path.as_posix() for path in task.output_paths)) for task in tasks
    ] == [
        (0, "out/animation.gif", "mattes/animation.mp4"),
        (1, "out/still.png", "mattes/still.png"),
        (2, "out/video.gif", "mattes/video.mp4"),
    ]
    assert pickle.loads(pickle.dumps(tasks)) == tasks and list(Path().iterdir()) == [Path("in")]


@pytest.mark.parametrize("format", ["png", "PNG", ".png", ".PNG"])
def test_plan_file_accepts_any_spelling_of_matching_format(format):
    task = plan_file(Path("in.png"), Path("out.png"), OutputOptions(format=format))
    assert task.output_paths == (OutputPath(Path("out.png")),)
    with pytest.raises(OptionError, match="applies only to directories"):
        plan_file(Path("in.png"), Path("out.webp"), OutputOptions(format=format))


def test_plan_file_keeps_percent_sign_in_name_of_still_output():
    source, output = save_image("in.png", make_quadrants()), Path("50%d off.png")
    assert plan_file(source, output, OutputOptions()).output_paths == (OutputPath(output),)
    assert plan_file(Path("in.mp4"), output, OutputOptions()).output_paths[0].pattern


STEMS = st.sampled_from(["a", "A", "a.png", "a.mp4", "a.mp4-2", "\xe9", "e\u0301", "%d", "000000"])
INPUT_NAMES = st.builds(
    lambda parts, extension: "/".join(parts) + extension,
    st.lists(STEMS, min_size=1, max_size=2),
    st.sampled_from([".png", ".PNG", ".jpg", ".mp4", ".mov"]),
)


@settings(max_examples=200)
@given(
    st.lists(INPUT_NAMES, min_size=1, max_size=10), st.sampled_from(["mp4", "png", "jpg", "gif"])
)
@example(["a.jpg", "a.png/a.png"], "mp4")
@example(["a.jpg", "a.png.mp4"], "png")
def test_planned_outputs_are_disjoint_and_mirror_inputs(names, format):
    def normalize_path(path):
        return Path(unicodedata.normalize("NFC", str(path)).casefold())

    with tempfile.TemporaryDirectory() as directory:
        roots = [Path(directory, name) for name in ("in", "in/out", "mattes")]
        paths = {roots[0] / name for name in names}
        input_paths = paths - {parent for path in paths for parent in path.parents}
        for path in input_paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        plan = plan_batch(*roots[:2], OutputOptions(format=format, matte=roots[2]), lambda: False)
    assert sorted(task.input_path for task in plan.tasks) == sorted(input_paths)
    owned_paths = []  # each output file, or the directory of a sequence
    for task in plan.tasks:
        for root, output in zip(roots[1:], task.output_paths, strict=True):
            path = output.path.parent if output.pattern else output.path
            assert path.parent.relative_to(root) == task.input_path.parent.relative_to(roots[0])
            owned_paths.append(normalize_path(path))
    assert len(set(owned_paths)) == len(owned_paths)
    assert not set(owned_paths) & {parent for path in owned_paths for parent in path.parents}


FILENAMES = st.from_regex(r"[aA]?[01]{0,2}(%d|%0[23]d)?[01]{0,2}\.(png|PNG)", fullmatch=True)


@settings(max_examples=500)
@given(FILENAMES, FILENAMES)
@example("2%d.png", "%d3.png")
@example("a%d.png", "A%d.PNG")
@example("a%d.png", "A7.png")
@example("%d00.png", "00%d.png")
def test_outputs_that_can_share_a_filename_are_rejected(first_name, second_name):
    def list_filenames(output):
        if not output.pattern:
            return {output.path.name.casefold()}
        return {output.pattern.format_filename(index).casefold() for index in range(1200)}

    first, second = OutputPath.parse(Path(first_name)), OutputPath.parse(Path(second_name))
    try:
        first.check_distinct(second)
    except OptionError:
        return
    assert list_filenames(first).isdisjoint(list_filenames(second))
