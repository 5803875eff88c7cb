"""File extensions of the supported image and video inputs, lowercase and without the dot."""

from pathlib import Path

# The subsets that datasets accept: training decodes with OpenCV and does not require PyAV.
OPENCV_IMAGE_EXTENSIONS = {"bmp", "jpeg", "jpg", "png", "tif", "tiff", "webp"}
OPENCV_VIDEO_EXTENSIONS = {"avi", "mkv", "mov", "mp4", "webm"}

FFMPEG_IMAGE_EXTENSIONS = {"dpx", "exr"}  # each is also the name of its decoder
IMAGE_EXTENSIONS = OPENCV_IMAGE_EXTENSIONS | FFMPEG_IMAGE_EXTENSIONS
IMAGE_EXTENSIONS |= {"avif", "heic", "heif", "hif", "jfif", "jpe"}
# Filters the files of a batch. A single input file can be in any format that FFmpeg reads.
VIDEO_EXTENSIONS = OPENCV_VIDEO_EXTENSIONS | set(
    """3g2 3gp 264 265 asf divx dv f4v flv gif h264 h265 hevc ivf m2t m2ts m2v m4v mjpeg mod mpeg
    mpg mts mxf nut ogv qt rm rmvb tod ts vob wmv y4m""".split()
)


def get_extension(path: Path) -> str:
    """Return the last suffix of `path`, lowercase and without the dot."""
    return path.suffix.lower().removeprefix(".")
