"""`rmvit studio`."""

import webbrowser
from typing import Annotated

from typer import Option

from rmvit.cli.console import print_message
from rmvit.cli.options import DeviceOption, DownsampleOption, ModelOption, ThreadsOption
from rmvit.core.options import MattingOptions


def studio(
    port: Annotated[int, Option(min=0, max=65535, help="The port on 127.0.0.1.")] = 8760,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
    downsample: DownsampleOption = None,
    model: ModelOption = None,
    device: DeviceOption = MattingOptions.device,
    threads: ThreadsOption = None,
) -> None:
    """Open a page for the webcam, for files, and for OBS. Ctrl-C stops."""
    from rmvit.studio.server import run_server

    def announce_url(url: str) -> None:
        print_message(f"the studio is at {url} and its page for OBS at {url}overlay")
        if browser:
            webbrowser.open(url)

    matting = MattingOptions(downsample=downsample, model=model, device=device, threads=threads)
    run_server(port, matting, announce_url)
