import cv2
import torch

from rmvit.training.synthesis.compression import simulate_compression


def test_compression_error_is_within_the_range_of_jpeg(sample_frames):
    image = sample_frames[0][100:301, 90:333]  # sides are not multiples of the block size
    rgb = torch.tensor(image).permute(2, 0, 1)[None] / 255
    fine_error, coarse_error = (
        (simulate_compression(rgb, step) - rgb).abs().mean() * 255 for step in (0.01, 0.07)
    )
    jpeg_95_error, jpeg_10_error = (
        cv2.absdiff(cv2.imdecode(data, cv2.IMREAD_COLOR), image).mean()
        for _, data in (
            cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality]) for quality in (95, 10)
        )
    )
    assert jpeg_95_error < fine_error < coarse_error < jpeg_10_error
