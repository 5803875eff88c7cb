"""Simulates codec artifacts on the training device: blocking, ringing and loss of grain."""

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from rmvit.core.frame import BT601, ColorFormat
from rmvit.model.layers import crop_like, pad_to_multiple, upsample_2x
from rmvit.training.synthesis.upload import upload_values

BLOCK_SIDE = 8
_FREQUENCIES = np.arange(BLOCK_SIDE)
_DCT_1D = np.cos(np.pi * np.outer(_FREQUENCIES, _FREQUENCIES + 0.5) / BLOCK_SIDE)
_DCT_1D /= np.linalg.norm(_DCT_1D, axis=1, keepdims=True)
_DCT_2D = np.kron(_DCT_1D, _DCT_1D)
# Higher frequencies are quantized more coarsely.
_QUANTIZATION_TABLE = 1 + np.add.outer(_FREQUENCIES, _FREQUENCIES).ravel() / 2
_RGB_TO_YUV = np.array(ColorFormat(BT601).from_rgb_matrix)[:, :3]


def _transform_channels(matrix: np.ndarray, planes: Tensor) -> Tensor:
    return (upload_values(matrix, planes) @ planes.flatten(-2)).unflatten(-1, planes.shape[-2:])


def _quantize_blocks(planes: Tensor, step: float) -> Tensor:
    blocks = F.pixel_unshuffle(planes[:, :, None], BLOCK_SIDE)
    forward_matrix = _DCT_2D / (step * _QUANTIZATION_TABLE[:, None])
    decoded = _transform_channels(
        _DCT_2D.T * step * _QUANTIZATION_TABLE, _transform_channels(forward_matrix, blocks).round_()
    )
    return F.pixel_shuffle(decoded, BLOCK_SIDE)[:, :, 0]


def simulate_compression(rgb: Tensor, step: float) -> Tensor:
    """Apply 4:2:0 chroma subsampling and 8x8 DCT quantization.

    Args:
        rgb: float32 (T, 3, H, W), from 0 to 1.
        step: Quantization step of the DC coefficient, on the same scale as `rgb`.

    Returns:
        A new tensor with the shape and range of `rgb`.
    """
    yuv = _transform_channels(_RGB_TO_YUV, pad_to_multiple(rgb, 2 * BLOCK_SIDE))
    yuv[:, :1] = _quantize_blocks(yuv[:, :1], step)
    yuv[:, 1:] = upsample_2x(_quantize_blocks(F.avg_pool2d(yuv[:, 1:], 2), step))
    return crop_like(_transform_channels(np.linalg.inv(_RGB_TO_YUV), yuv), rgb).clamp_(0, 1)
