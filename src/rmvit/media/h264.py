"""Selects the H.264 encoder and its options."""

import functools
from fractions import Fraction

import av

from rmvit.core.geometry import Size

NVENC, X264 = "h264_nvenc", "libx264"


def get_file_options(codec: str, quality: int) -> dict[str, str]:
    """Return constant-quality options for `X264` or `NVENC`. `quality` is 0 to 100."""
    crf = f"{max(1, 45 - 0.4 * quality):.1f}"
    options = {
        # mbtree halves the file size without slowing the encoder.
        X264: {"preset": "superfast", "crf": crf, "mbtree": "1", "rc-lookahead": "6"},
        NVENC: {"preset": "p4", "profile": "high", "rc": "vbr", "cq": crf, "b": "0"},
    }
    # With B-frames, a variable-frame-rate MP4 declares the wrong duration.
    return options[codec] | {"bf": "0"}


def get_live_options(codec: str, bit_rate: int) -> dict[str, str]:
    """Return low-latency options for `X264` or `NVENC`. `bit_rate` is in bits per second."""
    options = {
        X264: {"preset": "superfast", "tune": "zerolatency"},
        NVENC: {"preset": "p4", "tune": "ll", "rc": "cbr", "zerolatency": "1", "delay": "0"},
    }
    return options[codec] | {"bf": "0", "maxrate": str(bit_rate), "bufsize": str(bit_rate)}


@functools.lru_cache(8)
def _can_open_nvenc(height: int, width: int) -> bool:
    """Probe by opening the encoder: some CUDA GPUs have none, and the others limit the size."""
    if NVENC not in av.codecs_available:
        return False
    encoder = av.VideoCodecContext.create(NVENC, "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.height, encoder.width, encoder.pix_fmt = height, width, "yuv420p"
    encoder.time_base, encoder.options = Fraction(1, 25), dict(get_file_options(NVENC, 70))
    try:
        encoder.open()
    except av.FFmpegError:
        return False
    return True


def select_encoder(size: Size, use_gpu_encoder: bool) -> str:
    """Return `NVENC` if `use_gpu_encoder` is set and the GPU can encode `size`, else `X264`."""
    return NVENC if use_gpu_encoder and _can_open_nvenc(*size) else X264
