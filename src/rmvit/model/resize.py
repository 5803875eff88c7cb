"""The PyTorch counterpart of `rmvit.core.resize`."""

from torch import Tensor
from torch.nn import functional as F

from rmvit.core.geometry import Size


def downsample_images(images: Tensor, size: Size) -> Tensor:
    """Downsample by repeated bilinear halving, in the same steps as `resize_image`.

    Traceable: a traced graph fixes the number of steps but keeps the sizes dynamic.

    Args:
        images: Floating-point tensor of shape (N, C, H, W).
        size: Output size in pixels.

    Returns:
        Tensor of shape (N, C, size.height, size.width); `images` itself if it has that size.
    """
    while images.shape[2:] != size:
        sides = zip(size, images.shape[2:], strict=True)
        step_size = [max(target, (side + 1) // 2) for target, side in sides]
        images = F.interpolate(images, step_size, mode="bilinear")
    return images
