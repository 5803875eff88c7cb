"""`rmvit live`."""

from contextlib import suppress
from typing import Annotated

import typer
from typer import Argument, Option

from rmvit.cli import options
from rmvit.cli.console import escape_control_characters, print_message, show_status_line
from rmvit.core.options import CompositingOptions, MattingOptions


def _print_devices(is_requested: bool) -> None:
    if is_requested:
        from rmvit.media.devices import DEVICE_TYPE_NAMES, list_devices

        for media_type, prefix in (("video", "camera:"), ("audio", "--microphone ")):
            devices = list_devices(media_type)  # type: ignore[arg-type]
            for index, (_, description) in enumerate(devices):
                print(escape_control_characters(f"{prefix}{index}  {description}"))
            if not devices:
                print_message(f"found no {DEVICE_TYPE_NAMES[media_type]}")
        raise typer.Exit


def live(
    source: Annotated[str, Argument(help="camera, camera:N, a stream URL, or a video file.")],
    sink: Annotated[
        str,
        Argument(
            envvar="RMVIT_SINK",
            help="virtual-camera, an rtmp, rtmps or srt URL, or a .mkv or .mp4 to record.",
        ),
    ],
    background: Annotated[
        str | None,
        Option(metavar="COLOUR|blur|FILE", help="The new background. [default: green]"),
    ] = None,
    size: Annotated[
        str | None,
        Option(metavar="WIDTHxHEIGHT", help="Output size. [default: the source's]"),
    ] = None,
    fps: Annotated[
        float | None, Option(metavar="1-60", help="Output frame rate. [default: the source's]")
    ] = None,
    microphone: Annotated[
        str | None, Option(metavar="N", help="Use this microphone instead of the source's audio.")
    ] = None,
    kilobits: Annotated[
        int | None, Option(min=50, help="Video bit rate in kbit/s. [default: 3300 at 720p30]")
    ] = None,
    loop: Annotated[bool, Option("--loop", help="Repeat a file indefinitely.")] = False,
    _: Annotated[
        bool,
        Option(
            "--list", callback=_print_devices, is_eager=True, help="List cameras and microphones."
        ),
    ] = False,
    blur: options.BlurOption = CompositingOptions.blur,
    choke: options.ChokeOption = CompositingOptions.choke,
    feather: options.FeatherOption = CompositingOptions.feather,
    despill: options.DespillOption = CompositingOptions.despill,
    keep: options.KeepOption = None,
    drop: options.DropOption = None,
    downsample: options.DownsampleOption = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = MattingOptions.device,
    threads: options.ThreadsOption = None,
    overwrite: options.OverwriteOption = False,
) -> None:
    """Replace the background of a camera or stream in real time. Ctrl-C stops."""
    from rmvit.live.session import LiveOptions, LiveSession

    frame_size = options.parse_size(size) if size else None
    session = LiveSession(
        LiveOptions(source, sink, frame_size, fps, microphone, kilobits, loop, overwrite),
        MattingOptions(downsample=downsample, model=model, device=device, threads=threads),
        CompositingOptions(
            background=background,
            blur=blur,
            choke=choke,
            feather=feather,
            despill=despill,
            keep=keep,
            drop=drop,
        ),
    )
    with suppress(KeyboardInterrupt), show_status_line() as show_status:
        session.run(show_status)
    print_message(session.get_status())
