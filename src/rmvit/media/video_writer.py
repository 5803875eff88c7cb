"""Encodes video files through PyAV."""

from contextlib import ExitStack, suppress
from fractions import Fraction

import av
import numpy as np
from av.codec.context import Flags

from rmvit.core.atomic_write import wrap_write_errors
from rmvit.core.frame import BT709, ColorFormat, Frame
from rmvit.core.geometry import Size
from rmvit.media import demux, h264, metadata, quicktime
from rmvit.media.frame_rate import FrameGrid
from rmvit.media.gif import GifQuantizer
from rmvit.media.passthrough import PassthroughMuxer
from rmvit.media.planes import create_video_frame, get_pixel_format, set_color_tags
from rmvit.media.sink import Sink, SinkConfig
from rmvit.media.video_reader import VideoReader

MATTE_COLOR_FORMAT = ColorFormat(BT709, BT709, BT709)
MATTE_QUALITY_OFFSET = 20  # a matte's compression errors propagate to every later composite


def _get_encoder_options(codec: str, quality: int) -> dict[str, str]:
    if codec in (h264.X264, h264.NVENC):
        return h264.get_file_options(codec, quality)
    if codec == "libvpx-vp9":
        return {
            "crf": str(max(0, round(63 - 0.6 * quality))),
            "deadline": "realtime",
            "cpu-used": "7",
            "row-mt": "1",
            "lag-in-frames": "0",  # with lookahead, 1080p uses more than 1 GB of memory
        }
    return {"profile": "4", "vendor": "apl0"} if codec.startswith("prores") else {}


class VideoWriter(Sink):
    """Writes a video and, unless it is a matte, the source's audio, subtitles and metadata."""

    def __init__(self, config: SinkConfig) -> None:
        super().__init__(config)
        self._exit_stack, self._end_time = ExitStack(), Fraction(0)
        self._passthrough: PassthroughMuxer | None = None
        self._grid: FrameGrid | None = None
        self._quantizer = GifQuantizer() if config.format.codec == "gif" else None
        self._is_matte = config.content == "matte"
        preferred = MATTE_COLOR_FORMAT if self._is_matte else config.source.color_format
        self._color_format = config.format.select_color_format(preferred)
        try:
            with wrap_write_errors(config.path, av.FFmpegError):
                self._open_output()
        except BaseException:
            self.close()
            raise

    def _open_output(self) -> None:
        format, source = self.config.format, self.config.source
        options = {"movflags": "+faststart"} if format.name == "mp4" else {}
        self._output = self._exit_stack.enter_context(
            av.open(f"file:{self.temporary_path}", "w", format.name, container_options=options)
        )
        if isinstance(source, VideoReader):
            container = self._exit_stack.enter_context(demux.open_container(source.path))
            timecode = format.has_timecode and metadata.get_timecode(container, source)
            # The muxer counts timecode frames at the stream's declared rate.
            self._add_video_stream(source.nominal_frame_rate if timecode else source.frame_rate)
            if timecode:
                self._stream.metadata["timecode"] = timecode
            if not self._is_matte:
                self._passthrough = PassthroughMuxer(source, container, self._output, format)
                self._output.metadata.update(metadata.get_tags(container))
                self._output.set_chapters(metadata.get_chapters(container, source))
        else:
            self._add_video_stream(source.frame_rate)
        self._output.start_encoding()

    def _add_video_stream(self, frame_rate: Fraction) -> None:
        config, color_format, is_matte = self.config, self._color_format, self._is_matte
        is_lossless = is_matte and config.format.name == "matroska"
        codec = "ffv1" if is_lossless else str(config.format.codec)
        height, width = config.source.size
        if codec == "prores_aw" and width % 2:
            codec = "prores_ks"  # five times slower, but supports odd widths
        if codec == h264.X264:  # players support only 4:2:0, which requires even dimensions
            height, width = height + height % 2, width + width % 2
            use_gpu_encoder = config.use_gpu_encoder and not is_matte
            codec = h264.select_encoder(Size(height, width), use_gpu_encoder)
        rate, self._time_base = frame_rate.limit_denominator(1001), config.source.time_base
        if config.format.name in ("mov", "mp4"):  # the other formats round timestamps themselves
            self._grid = FrameGrid(rate, self._time_base)
            self._time_base = self._grid.time_base
        options = _get_encoder_options(codec, config.quality + MATTE_QUALITY_OFFSET * is_matte)
        stream = self._output.add_stream(codec, rate, options, time_base=self._time_base)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.height, encoder.width = height, width
        pixel_format = get_pixel_format(color_format, has_alpha=config.content == "cutout")
        self._pixel_format = "gray" if is_lossless else pixel_format
        encoder.pix_fmt = "pal8" if self._quantizer else self._pixel_format
        encoder.thread_type, encoder.thread_count = "AUTO", config.threads
        encoder.flags |= Flags.frame_duration  # otherwise FFmpeg estimates the last duration
        encoder.gop_size = 1 if is_lossless else max(12, round(4 * min(float(rate), 60)))
        if not self._quantizer:  # a 10-bit matte is ProRes, which is always limited range
            set_color_tags(encoder, color_format, is_matte and color_format.bit_depth == 8)
        self._stream = stream

    def _get_planes(self, frame: Frame) -> list[np.ndarray | int]:
        if self.config.content == "composite":
            return [*frame.planes]
        assert frame.alpha is not None
        alpha, bit_depth = frame.alpha[..., None], self._color_format.bit_depth
        if bit_depth > 8:
            low, high = (64, 940) if self._is_matte else (0, 1023)
            alpha = np.rint(np.linspace(low, high, 256)).astype(np.uint16).take(alpha)
        neutral_chroma = 1 << (bit_depth - 1)
        return [alpha, neutral_chroma, neutral_chroma] if self._is_matte else [*frame.planes, alpha]

    def write(self, frame: Frame) -> None:
        encoder, time_base = self._stream.codec_context, self._time_base
        time, duration = frame.time, frame.duration
        if self._grid:
            time, duration = self._grid.align_frame(time, duration)
        video_frame = create_video_frame(self._get_planes(frame), self._pixel_format, encoder)
        video_frame.time_base, video_frame.pts = time_base, round(time / time_base)
        video_frame.duration = max(1, round(duration / time_base))
        self._end_time = frame.time + frame.duration
        with wrap_write_errors(self.config.path, av.FFmpegError):
            if self._passthrough:
                self._passthrough.write_until(frame.time)
            frames = self._quantizer.push_frame(video_frame) if self._quantizer else [video_frame]
            for video_frame in frames:
                self._output.mux(self._stream.encode(video_frame))

    def finish(self) -> None:
        with wrap_write_errors(self.config.path, av.FFmpegError):
            for video_frame in [
                *(self._quantizer.push_frame(None) if self._quantizer else []),
                None,
            ]:
                self._output.mux(self._stream.encode(video_frame))
            if self._passthrough:
                self._passthrough.finish(self._end_time)
            self._exit_stack.close()
            if self._passthrough and self.config.format.name == "mov":
                languages = [value for _, value in sorted(self._passthrough.languages.items())]
                quicktime.write_track_languages(self.temporary_path, [None, *languages])

    def close(self) -> None:
        with suppress(av.FFmpegError, OSError):  # the original error is already propagating
            self._exit_stack.close()
        super().close()
