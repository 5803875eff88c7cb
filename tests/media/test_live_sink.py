import av
import numpy as np
import pytest

from rmvit.core.frame import Frame
from rmvit.core.geometry import Size
from rmvit.media.live_sink import EncodedSink


@pytest.mark.parametrize("delivered_rate", [25, 5, 1])
def test_keyframes_are_two_seconds_apart_even_if_frames_are_dropped(delivered_rate):
    sink = EncodedSink("out.mkv", 500, use_gpu_encoder=False)
    planes = tuple(np.full((48 // step, 64 // step, 1), 100, np.uint8) for step in (1, 2, 2))
    with sink.connect(Size(48, 64), 25) as send_frame:
        for timestamp in np.arange(7 * delivered_rate) / delivered_rate:
            send_frame(Frame(planes, sink.color_format), timestamp, [], timestamp)
    with av.open("out.mkv") as container:
        keyframes = [packet for packet in container.demux(video=0) if packet.is_keyframe]
        times = [float(packet.pts * packet.time_base) for packet in keyframes]
    assert np.diff(times) == pytest.approx([2, 2, 2])
