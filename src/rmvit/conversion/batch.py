"""Converts a directory: passes the planned tasks to an executor and records their outcomes."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from rmvit.conversion.converter import Converter, remove_stale_outputs
from rmvit.conversion.local_executor import LocalExecutor
from rmvit.conversion.manifest import MANIFEST_NAME, BatchManifest
from rmvit.conversion.planning import ConversionTask, plan_batch
from rmvit.conversion.results import ProgressCallback, Result
from rmvit.core.errors import RmvitError, raise_if_cancelled
from rmvit.core.file_types import IMAGE_EXTENSIONS, get_extension
from rmvit.core.options import ConversionOptions
from rmvit.core.output_paths import OutputPath, check_no_output_is_input, get_file_identities
from rmvit.media import formats

logger = logging.getLogger(__name__)


def convert_directory(
    input_directory: Path,
    output_directory: Path,
    options: ConversionOptions,
    progress: ProgressCallback,
    is_cancelled: Callable[[], bool],
) -> Result:
    """Convert every input that the manifest does not list as complete.

    An error that affects only one input is stored in `Result.failures` instead of being raised.
    """
    plan = plan_batch(input_directory, output_directory, options.output, is_cancelled)
    input_paths = [task.input_path for task in plan.tasks]
    image_count = sum(get_extension(path) in IMAGE_EXTENSIONS for path in input_paths)
    converter = Converter(options, is_cancelled, image_count)
    # Validate the background and load the model first, so that they fail once, not per input.
    extension = options.output.extension
    format = formats.OUTPUT_FORMATS[extension]
    if image_count < len(input_paths) or format.codec is None:
        converter.compositor_factory.is_transparent(format, f".{extension}")
    input_files = get_file_identities([*input_paths, *converter.shared_files])
    check_no_output_is_input([OutputPath(output_directory / MANIFEST_NAME)], input_files)
    manifest = BatchManifest(output_directory, options, converter.shared_files)
    converter.configure_batch(plan.input_directories, input_paths, manifest.is_recorded)
    device_name = converter.create_estimator(is_still=image_count > 0).device_name

    remove_stale_outputs(plan.tasks)
    result = Result(device=device_name, ignored=plan.ignored, failures=plan.failures)
    tasks = _skip_completed_tasks(plan.tasks, manifest, result, is_cancelled)
    with closing(LocalExecutor(converter, progress)) as executor:
        for task, outcome in executor.execute_tasks(tasks):
            if isinstance(outcome, RmvitError):
                _record_failure(result, task.input_path, outcome)
            elif _record_completion(result, task, manifest):
                result.frames += outcome.frame_count
                result.outputs.append(task.output_paths[0].path)
    return result


def _skip_completed_tasks(
    tasks: list[ConversionTask],
    manifest: BatchManifest,
    result: Result,
    is_cancelled: Callable[[], bool],
) -> Iterator[ConversionTask]:
    """Yield the incomplete tasks, and add the inputs of the others to `result.skipped`."""
    for task in tasks:
        raise_if_cancelled(is_cancelled)
        if not manifest.is_complete(task):
            yield task
        elif _record_completion(result, task, manifest):  # upgrades an entry of an earlier version
            logger.debug("skipping %s: the manifest lists it as complete", task.input_path)
            result.skipped.append(task.input_path)


def _record_completion(result: Result, task: ConversionTask, manifest: BatchManifest) -> bool:
    """Add `task` to the manifest. If that fails, record the failure and return False."""
    try:
        manifest.record_task(task)
    except RmvitError as error:
        _record_failure(result, task.input_path, error)
        return False
    return True


def _record_failure(result: Result, input_path: Path, error: RmvitError) -> None:
    has_path = str(input_path) in str(error)
    result.failures[input_path] = error if has_path else type(error)(f"{input_path}: {error}")
