from fractions import Fraction

import av
import pytest
import torch

from rmvit.media import h264

REQUIRES_NO_CUDA = pytest.mark.skipif(
    torch.cuda.is_available(), reason="needs a machine without CUDA"
)


@REQUIRES_NO_CUDA
def test_select_encoder_falls_back_to_x264():
    assert h264.select_encoder((720, 1280), use_gpu_encoder=True) == h264.X264


@pytest.mark.skipif(h264.NVENC not in av.codecs_available, reason="this PyAV has no NVENC")
@pytest.mark.parametrize(
    "options", [h264.get_file_options(h264.NVENC, 70), h264.get_live_options(h264.NVENC, 9000)]
)
def test_ffmpeg_accepts_nvenc_options(options):
    """FFmpeg parses options before it opens the GPU, so an invalid option changes the errno."""

    def get_open_error(options):
        encoder = av.CodecContext.create(h264.NVENC, "w")
        encoder.width, encoder.height, encoder.pix_fmt = 640, 480, "yuv420p"
        encoder.time_base, encoder.options = Fraction(1, 25), options
        try:
            encoder.open()
        except av.FFmpegError as error:
            return error.errno

    assert (
        get_open_error(dict(options))
        == get_open_error({})
        != get_open_error(options | {"preset": "wrong"})
    )
