"""`rmvit evaluate` and `rmvit composites`."""

import itertools
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import rmvit
from rmvit.cli.console import print_message, print_table, show_item_progress
from rmvit.cli.options import (
    DeviceOption,
    DownsampleOption,
    JsonOption,
    LayoutOption,
    MatchOption,
    ModelOption,
    OverwriteOption,
    PeerOption,
    ThreadsOption,
    parse_size,
    write_json,
)
from rmvit.core.errors import OptionError
from rmvit.core.options import MattingOptions, OutputOptions

HARD_CLIP_COUNT = 40


def evaluate(
    data: Annotated[Path, Argument(help="The labeled dataset's directory.")],
    layout: LayoutOption = "folder",
    match: MatchOption = "*",
    model: ModelOption = None,
    peer: PeerOption = None,
    mattes: Annotated[
        Path | None, Option(metavar="DIRECTORY", help="Score these mattes, from any other tool.")
    ] = None,
    json: JsonOption = None,
    sheet: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the worst frames in this .png or .jpg.")
    ] = None,
    downsample: DownsampleOption = MattingOptions.downsample,
    device: DeviceOption = MattingOptions.device,
    threads: ThreadsOption = MattingOptions.threads,
    overwrite: OverwriteOption = OutputOptions.overwrite,
) -> None:
    """Score mattes against a labeled dataset."""
    from rmvit.core.contact_sheet import get_sheet_format
    from rmvit.core.output_paths import check_outputs_writable
    from rmvit.datasets.layouts import list_dataset_files, open_dataset
    from rmvit.evaluation.evaluator import (
        create_file_predictor,
        create_model_predictor,
        evaluate_clips,
    )
    from rmvit.evaluation.rvm_baseline import RvmBaseline

    if sum(choice is not None for choice in (model, peer, mattes)) > 1:
        raise OptionError("give only one of --model, --peer and --mattes")
    matte_paths = list_dataset_files("backgrounds", mattes) if mattes else ()
    input_paths = itertools.chain(
        [MattingOptions(model=model).weights_path, peer],
        list_dataset_files(layout, data),
        matte_paths,
    )
    check_outputs_writable([json, sheet], input_paths, overwrite)
    if sheet:
        get_sheet_format(sheet)
    clips = open_dataset(layout, data, match)
    if mattes:
        predictor = create_file_predictor(mattes)
    elif peer:
        predictor = create_model_predictor(RvmBaseline(peer, downsample, threads))
    else:
        predictor = create_model_predictor(rmvit.Matter(model, downsample, device, threads))
    with show_item_progress("frames") as progress:
        result = evaluate_clips(clips, predictor, progress)
    summary = result.summarize()
    write_json(json, summary)
    if sheet:
        result.write_sheet(sheet)
    print_table(*summary.values())


def composites(
    people: Annotated[Path, Argument(help="A labeled dataset's directory.")],
    backgrounds: Annotated[Path, Argument(help="A directory of images or videos without people.")],
    output: Annotated[Path, Argument(help="A new directory.")],
    layout: LayoutOption = "folder",
    match: MatchOption = "*",
    size: Annotated[str, Option(metavar="WIDTHxHEIGHT")] = "1920x1080",
    frames: Annotated[int, Option(min=1, help="The maximum frame count of a clip.")] = 100,
    seed: Annotated[int, Option(min=0)] = 0,
    hard: Annotated[
        bool, Option("--hard", help="Build harder clips, split into tuning/ and test/.")
    ] = False,
    clips: Annotated[
        int | None,
        Option(min=2, metavar="N", help=f"The clip count of --hard. [default: {HARD_CLIP_COUNT}]"),
    ] = None,
    extra_people: Annotated[
        Path | None,
        Option(metavar="DIRECTORY", help="A second dataset in the same layout, unfiltered."),
    ] = None,
    background_list: Annotated[
        Path | None, Option(metavar="FILE", help="Use only these backgrounds, one name per line.")
    ] = None,
) -> None:
    """Build static and moving test clips. Score them with `evaluate --layout composites`."""
    from rmvit.datasets.layouts import open_dataset
    from rmvit.evaluation.composites import build_composites
    from rmvit.evaluation.hard_composites import build_hard_composites

    if clips is not None and not hard:
        raise OptionError(f"--clips {clips} requires --hard")
    frame_size = parse_size(size)
    person_clips = open_dataset(layout, people, match)
    if extra_people:
        extra_clips = open_dataset(layout, extra_people)
        if names := {clip.name for clip in person_clips} & {clip.name for clip in extra_clips}:
            raise OptionError(f"{people} and --extra-people {extra_people} both have {min(names)}")
        person_clips += extra_clips
    list_path = str(background_list.absolute()) if background_list else None
    background_clips = open_dataset("backgrounds", backgrounds, only=list_path)
    arguments = person_clips, background_clips, output, frame_size, frames, seed
    clip_count = (clips or HARD_CLIP_COUNT) if hard else 2 * len(person_clips)
    with show_item_progress("clips") as progress:
        if hard:
            build_hard_composites(*arguments, clip_count, progress)
        else:
            build_composites(*arguments, progress)
    print_message(f"{output}: {clip_count} clips")
