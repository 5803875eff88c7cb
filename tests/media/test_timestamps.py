from fractions import Fraction
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rmvit.media.timestamps import TimestampRepairer

MILLISECOND = Fraction(1, 1000)


def repair_milliseconds(times, duration=40, start_time=0):
    repairer = TimestampRepairer(MILLISECOND, start_time * MILLISECOND)
    return [
        repairer.repair(None if time is None else time * MILLISECOND, duration * MILLISECOND) * 1000
        for time in times
    ]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        pytest.param([-20, 40, 5000], [-20, 40, 5000], id="increasing"),
        pytest.param([0, None, None, 200], [0, 40, 80, 200], id="missing"),
        pytest.param([0, 0, 0, 40], [0, 1, 2, 40], id="repeated"),
        pytest.param([1000, 0, 1040], [1000, 1001, 1040], id="step at threshold"),
        pytest.param([2000, 0, 40], [2000, 2040, 2080], id="reset"),
        pytest.param([2000, 0, 2000, 0], [2000, 2040, 4040, 4080], id="two resets"),
    ],
)
def test_repair_returns_expected_timestamps(times, expected):
    assert repair_milliseconds(times) == expected


def test_missing_first_timestamp_is_start_time():
    assert repair_milliseconds([None, None], start_time=500) == [500, 540]


@given(st.lists(st.none() | st.integers(-3000, 3000)), st.sampled_from([0, 1, 40]))
def test_repaired_timestamps_are_strictly_increasing(times, duration):
    assert all(a < b for a, b in pairwise(repair_milliseconds(times, duration)))


def test_short_reset_is_confirmed_by_second_item():
    assert repair_milliseconds([320, 360, 0, 40, 80]) == [320, 360, 361, 401, 441]


@given(st.lists(st.integers(1, 5000)), st.integers(-3000, 3000))
def test_increasing_timestamps_are_unchanged(intervals, start):
    times = list(accumulate(intervals, initial=start))
    assert repair_milliseconds(times) == times


@given(st.lists(st.integers(3, 60), min_size=1))
def test_recordings_that_restart_at_keyframes_are_continuous(frame_counts):
    repairer, period = TimestampRepairer(MILLISECOND), 40 * MILLISECOND
    times = [repairer.repair(n * period, period, n == 0) for c in frame_counts for n in range(c)]
    assert times == [index * period for index in range(sum(frame_counts))]
