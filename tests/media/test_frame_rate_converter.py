from fractions import Fraction
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from rmvit.media.frame_rate_converter import FrameRateConverter


def convert_times(times, input_rate, output_rate):
    frames = [(index, Fraction(time), Fraction(1, input_rate)) for index, time in enumerate(times)]
    return list(FrameRateConverter().convert_frames(frames, output_rate))


@given(st.integers(1, 240), st.integers(1, 60))
def test_output_is_contiguous_and_follows_the_input_clock(input_rate, output_rate):
    times = [Fraction(index, input_rate) for index in range(2 * input_rate)]
    frames = convert_times(times, input_rate, output_rate)
    assert all(first[1] + first[2] == second[1] for first, second in pairwise(frames))
    assert all((duration * output_rate).denominator == 1 for _, _, duration in frames)
    assert all(abs(time - times[index]) < Fraction(1, input_rate) for index, time, _ in frames)
    assert abs(frames[-1][1] + frames[-1][2] - 2) <= Fraction(1, min(input_rate, output_rate))


def test_jitter_at_equal_rates_skips_no_frames():
    times = [index / 30 + 0.005 * (-1) ** index for index in range(30)]
    assert [index for index, _, _ in convert_times(times, 30, 30)] == list(range(30))


def test_discontinuities_are_not_filled():
    frames = convert_times([0, 600, 3], 25, 25)
    assert frames == [(index, time, Fraction(1, 25)) for index, time in enumerate([0, 600, 3])]
