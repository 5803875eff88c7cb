import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from support import save_image

import rmvit
from rmvit.evaluation.metrics import compute_iou


@pytest.fixture(scope="module")
def small_frames(sample_frames):
    return [cv2.resize(rgb, (203, 187), interpolation=cv2.INTER_AREA) for rgb in sample_frames[:12]]


def test_non_finite_state_is_reset(small_frames):
    matter = rmvit.Matter()
    first = matter.alpha(small_frames[0])
    state = matter._estimator._stream._states[0]
    state[0, 3, 3, 0] = 0x7FC0 if state.dtype == np.uint16 else np.nan  # in bf16 or fp32
    assert np.array_equal(matter.alpha(small_frames[0]), first)


def test_alpha_separates_person_from_background(sample_frames):
    alpha = rmvit.Matter().alpha(sample_frames[0])
    assert alpha.dtype == np.uint8 and alpha.shape == (480, 480)
    assert alpha[90:150, 200:250].min() > 240  # the face
    assert alpha[:60, 330:].max() == 0  # the wall


def test_state_persists_until_reset(small_frames):
    matter = rmvit.Matter()
    first, *_, last = (matter.alpha(rgb) for rgb in [*small_frames[:3], *small_frames[1::-1]])
    assert not np.array_equal(first, last)
    matter.reset()
    assert np.array_equal(matter.alpha(small_frames[0]), first)


def test_scene_cut_or_size_change_resets_state(small_frames):
    matter, other = rmvit.Matter(), small_frames[0][::-1, ::-1, ::-1]
    for image in (other, small_frames[0][:100]):
        for rgb in small_frames[:4]:
            matter.alpha(rgb)
        assert np.array_equal(matter.alpha(image), rmvit.Matter().alpha(image))


def test_first_matte_matches_converged_matte(sample_frames):
    matter = rmvit.Matter()
    first, *_, tenth = (matter.alpha(sample_frames[0]) for _ in range(10))
    assert compute_iou(first, tenth) > 97


def test_cutout_matches_alpha_and_zeroes_background(sample_frames):
    rgb = sample_frames[0]
    rgba, alpha = rmvit.Matter(downsample=0.5).cutout(rgb), rmvit.Matter(downsample=0.5).alpha(rgb)
    assert np.array_equal(rgba[..., 3], alpha)
    assert np.array_equal(rgba[alpha == 255, :3], rgb[alpha == 255])
    assert (alpha == 0).any() and not rgba[alpha == 0].any()


def test_concurrent_streams_are_independent(small_frames):
    def matte_clip(frames):
        matter = rmvit.Matter(threads=1)
        return np.stack([matter.alpha(rgb) for rgb in frames])

    clips = [small_frames[:5], [rgb[:, ::-1] for rgb in small_frames[:5]]]
    with ThreadPoolExecutor() as pool:
        assert np.array_equal(list(pool.map(matte_clip, clips)), list(map(matte_clip, clips)))


@pytest.mark.parametrize("size", [(1, 1), (2, 1500), (931, 500)])
def test_cutout_accepts_extreme_sizes(size):
    assert rmvit.Matter().cutout(np.zeros((*size, 3), np.uint8)).shape == (*size, 4)


@pytest.mark.parametrize(
    "frame", [np.zeros((4, 4, 3)), np.zeros((4, 4), "u1"), np.zeros((0, 4, 3), "u1"), None]
)
def test_alpha_rejects_invalid_frame(frame):
    with pytest.raises(ValueError, match=r"must be a uint8 array of \(H, W, 3\), got"):
        rmvit.Matter().alpha(frame)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"downsample": 0}, "downsample must be a number from 0.01 to 1, got 0"),
        ({"downsample": float("nan")}, "got nan"),
        ({"threads": 1.5}, r"threads must be .* from 1 to 1024, got 1\.5"),
        ({"device": "cude"}, "did you mean 'cuda'"),
    ],
)
def test_constructor_rejects_invalid_options(options, message):
    with pytest.raises(rmvit.OptionError, match=message):
        rmvit.Matter(**options)


def test_image_conversion_uses_no_torch_or_network(sample_frames, tmp_path):
    """An audit hook blocks sockets. CI is unset, as CI=true would disable OpenVINO's telemetry."""
    save_image("in.png", sample_frames[0])
    script = """
import os, sys
def block_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request", "os.fork"):
        print(event, flush=True)
        os._exit(3)
sys.addaudithook(block_network)
import rmvit
rmvit.convert("in.png", "out.png")
assert not {"torch", "av", "numba"} & set(sys.modules)
"""
    (home := tmp_path / "home").mkdir()
    environment = {"HOME": str(home), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, b"", b"")
    assert not list(home.iterdir())  # where the telemetry would store an identifier
