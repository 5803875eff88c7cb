"""The `rmvit` command. Subcommands import their implementations lazily, so `--help` is fast."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from rmvit.cli import bench, convert, evaluate, export, live, studio, train
from rmvit.cli.console import configure_logging, print_error
from rmvit.cli.signals import InterruptHandler
from rmvit.core.errors import RmvitError, wrap_memory_errors

TRAINING_MODULES = (
    "huggingface_hub onnx pycocotools pymatting tensorboard torch transformers".split()
)

app = typer.Typer(
    help="Cut people out of video, with no green screen.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    convert.convert,
    live.live,
    studio.studio,
    bench.bench,
    evaluate.evaluate,
    evaluate.composites,
    train.train,
    export.export,
    train.samples,
    train.pack,
    train.ablate,
):
    app.command()(command)


@app.callback()
def apply_global_options(
    verbose: Annotated[
        bool,
        typer.Option("--verbose", "-v", help="Also log diagnostics, such as device selection."),
    ] = False,
) -> None:
    configure_logging(verbose)


def _reduce_process_overhead() -> None:
    """Apply process-wide settings that would be unsafe in a library."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads busy-wait and are unused
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]  # unused, slow to import
    atexit.register(gc.freeze)  # skips the final garbage collection of library objects


def main() -> None:
    """Run the CLI. An expected error prints one line and exits with status 1; a signal, 130."""
    interrupt_handler = InterruptHandler()
    try:
        interrupt_handler.install()
        _reduce_process_overhead()
        _run_command()
    except BaseException as error:
        # Native code can replace `KeyboardInterrupt` with another error, such as `ImportError`.
        if interrupt_handler.interrupt_time is None or (
            isinstance(error, SystemExit) and error.code != 130
        ):
            raise
        print_error("interrupted")
        sys.exit(130)


def _run_command() -> None:
    try:
        with wrap_memory_errors("run this command"):
            app(prog_name="rmvit")
    except RmvitError as error:
        print_error(error)
        sys.exit(1)
    except ModuleNotFoundError as error:
        if error.name not in TRAINING_MODULES:
            raise
        print_error(f"this command requires {error.name}: install rmvit's train extra")
        sys.exit(1)
