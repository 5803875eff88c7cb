"""Sends composites and audio to a sink, repeating the last frame while the input stalls."""

import time
from collections import deque
from collections.abc import Callable

from rmvit.live.latest_value_queue import LatestValueQueue
from rmvit.live.status import FrameStatistics
from rmvit.media.live_sink import SendFrame
from rmvit.media.live_source import CapturedFrame, TimedAudioFrame

# The last frame is repeated once no new frame has arrived for the longer of these two timeouts.
FRAME_TIMEOUT_SECONDS, FRAME_TIMEOUT_INTERVALS = 0.25, 2
AUDIO_TIMEOUT_SECONDS = 1.5  # that audio may lag the video before silence replaces it


class OutputStage:
    """Other threads fill `queue` and `audio_frames`."""

    def __init__(self) -> None:
        self.queue: LatestValueQueue[CapturedFrame] = LatestValueQueue()
        self.audio_frames: deque[TimedAudioFrame] = deque(maxlen=2048)
        self.statistics = FrameStatistics()

    def send_frames(
        self,
        send_frame: SendFrame,
        last: CapturedFrame,
        get_frame_rate: Callable[[], float],
        expects_audio: Callable[[], bool],
    ) -> None:
        """Block until `queue` is closed.

        Args:
            send_frame: The connected sink.
            last: The frame to repeat if no other arrives.
            get_frame_rate: Gives the output rate, in frames per second.
            expects_audio: Whether missing audio may still arrive, or is silence.
        """
        timeout, lag_seconds = FRAME_TIMEOUT_SECONDS, 0.0  # of timestamps behind the clock
        has_sent = False
        while (new := self.queue.get(timeout)) or not (self.queue.is_closed and has_sent):
            now, last, interval = time.monotonic(), new or last, 1 / get_frame_rate()
            lag_seconds = now - float(new.frame.time) if new else lag_seconds
            for index in range(send_count := new.send_count if new else 1):
                timestamp = now - lag_seconds + index * interval
                silence_end = timestamp - (AUDIO_TIMEOUT_SECONDS if expects_audio() else 0)
                send_frame(last.frame, timestamp, self._pop_audio_frames(), silence_end)
                if new:
                    self.statistics.record_frame(new.arrival_time)
            new_frame_timeout = FRAME_TIMEOUT_INTERVALS * send_count * interval
            timeout = max(FRAME_TIMEOUT_SECONDS, new_frame_timeout) if new else interval
            has_sent = True
        send_frame(None, timestamp, self._pop_audio_frames(), silence_end)

    def _pop_audio_frames(self) -> list[TimedAudioFrame]:
        return [self.audio_frames.popleft() for _ in range(len(self.audio_frames))]
