from rmvit.core.geometry import Size
from rmvit.live.downsample_controller import (
    STEP_UP_WINDOW_COUNT,
    WINDOW_FRAME_COUNT,
    DownsampleController,
)


def test_downsample_steps_down_under_load_and_recovers_slowly():
    controller, long_sides = DownsampleController(Size(720, 1280), None, 30), []
    for elapsed_seconds in [0.05] * 5 + [0.005] * STEP_UP_WINDOW_COUNT:
        for _ in range(WINDOW_FRAME_COUNT):
            controller.record_frame_time(elapsed_seconds)
        long_sides.append(round(1280 * controller.downsample))
    assert long_sides == [448, 384, 320, 320, 320, *[320] * (STEP_UP_WINDOW_COUNT - 1), 384]


def test_levels_never_exceed_max_downsample():
    assert DownsampleController(Size(720, 1280), 0.1, 30).levels == [0.1]
    assert DownsampleController(Size(32, 32), 0.01, 30).levels == [1 / 32]
    assert DownsampleController(Size(48, 64), None, 30).levels == [1]
