"""Real footage and files from many devices. These are skipped where the files are absent."""

import av
import numpy as np
import pytest
from support import convert_and_read, load_image

import rmvit
from rmvit.datasets.layouts import open_dataset
from rmvit.evaluation.evaluator import create_model_predictor, evaluate_clips


@pytest.mark.parametrize(
    ("name", "size", "frame_count", "seconds", "audio_stream_count"),
    [
        ("sideways_movie.mov", (640, 480), 25, 1.02, 1),
        ("sample_rotate_and_reflect.mp4", (1080, 720), 30, 1.07, 1),
        ("dolbyVision-hdr.MOV", (1280, 720), 4, 0.11, 1),
        ("interlaced_tff.mp4", (540, 720), 30, 2.0, 0),
        ("no_duration.webm", (720, 1280), 74, 4.94, 1),
        ("sample_shorter_audio.mp4", (240, 320), 72, 1.2, 1),
        ("two_audio_tracks.mp4", (480, 640), 60, 2.0, 2),
        ("sample_h262_mpeg_audio.ts", (426, 640), 3, 0.11, 1),
    ],
)
def test_video_keeps_size_duration_and_audio_streams(
    shared_directory, name, size, frame_count, seconds, audio_stream_count
):
    video = convert_and_read(shared_directory / "media" / name, downsample=0.1)
    assert video.frames[0].shape[:2] == size and len(video.frames) == frame_count
    assert len(video.audio_streams) == audio_stream_count
    assert video.seconds == pytest.approx(seconds, abs=0.03)


@pytest.mark.parametrize(
    ("name", "size"),
    [("Landscape_5.jpg", (1200, 1800)), ("arrow.heic", (4032, 3024)), ("basn6a16.png", (32, 32))],
)
def test_image_keeps_display_size(shared_directory, name, size):
    rmvit.convert(shared_directory / "media" / name, "out.png")
    assert load_image("out.png").shape == (*size, 4)


def test_bundled_weights_reach_minimum_iou(shared_directory):
    clips = open_dataset("folder", shared_directory / "data/people/val")
    groups = evaluate_clips(clips, create_model_predictor(rmvit.Matter())).summarize()["groups"]
    for group, min_iou in {"eg1800": 95, "ccp": 91, "coco": 66}.items():
        assert groups[group]["IoU"] >= min_iou


def test_alpha_coverage_tracks_people_entering_and_leaving(shared_directory):
    matter = rmvit.Matter()
    with av.open(shared_directory / "footage/come-and-go.mp4") as video:
        frames = (frame.to_ndarray(format="rgb24") for frame in video.decode(video=0))
        coverage = np.array([matter.alpha(rgb).mean() / 255 for rgb in frames])
    for start, end in [(0, 55), (202, 222), (455, 498), (705, 740), (874, 916), (1365, 1394)]:
        assert coverage[start:end].max() < 0.001
    for start, end in [(67, 190), (235, 440), (510, 690), (753, 859), (929, 1190), (1242, 1351)]:
        assert coverage[start:end].min() > 0.05
