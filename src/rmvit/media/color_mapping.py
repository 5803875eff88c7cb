"""Maps to SDR BT.709 the colors that FFmpeg's scaler rejects, or maps too dark.

The scaler's perceptual intent puts HDR reference white (ITU-R BT.2408) at about 60% of SDR white.
Formulas and constants are from ITU-R BT.2100 and ITU-T H.273.
"""

import functools
from dataclasses import dataclass

import numpy as np

from rmvit.core.frame import BT2020, HLG, IDENTITY, LINEAR, PQ

REFERENCE_WHITE_NITS = 203
HLG_PEAK_NITS = 1000
KNEE = 0.6  # linear light, relative to reference white, above which highlights are compressed
LUT_SIZE = 65  # entries per axis; odd, so that neutral chroma is an entry
ICTCP = 14

# Each maps linear RGB in these H.273 primaries to linear BT.709. 11 is DCI-P3 and 12 is Display P3.
GAMUT_MATRICES = {
    BT2020: [[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]],
    11: [[1.1575, -0.1550, -0.0025], [-0.0415, 1.0456, -0.0041], [-0.0180, -0.0786, 1.0966]],
    12: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0982]],
}
# Each maps R'G'B', or L'M'S' for ICtCp, to the planes. 8 is YCgCo and 11 is Y'D'zD'x.
PLANE_MATRICES = {
    8: np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]) / 4,
    11: np.array([[0, 2, 0], [0, -1, 0.986566], [1, -0.991902, 0]]) / 2,
    ICTCP: np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096,
}
HLG_ICTCP_MATRIX = np.array([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]) / 4096
RGB_TO_LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096


def encode_srgb(linear: np.ndarray) -> np.ndarray:
    """Apply the sRGB transfer function to linear light, which is clipped to 0 to 1."""
    linear = linear.clip(0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def _compute_highlight_gain(light: np.ndarray) -> np.ndarray:
    """Return the gain that maps linear light from `KNEE` upward smoothly into `KNEE` to 1."""
    light = light.clip(KNEE)
    excess = (light - KNEE) / (1 - KNEE)
    return (KNEE + (1 - KNEE) * excess / (1 + excess)) / light


@dataclass(frozen=True)
class ColorMapping:
    """A conversion from the given H.273 code points to full-range SDR BT.709 RGB."""

    primaries: int
    transfer: int
    is_srgb_output: bool  # False selects BT.1886, the transfer function of video displays
    matrix: int = IDENTITY  # or a key of `PLANE_MATRICES`

    def _decode_transfer(self, signal: np.ndarray) -> np.ndarray:
        if self.transfer == PQ:
            power = signal ** (1 / 78.84375)
            ratio = (power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)
            return ratio ** (1 / 0.1593017578125) * (10000 / REFERENCE_WHITE_NITS)
        if self.transfer == HLG:
            upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
            return np.where(signal <= 0.5, signal**2 / 3, upper)
        if self.transfer == LINEAR:
            return signal
        if self.is_srgb_output:  # SDR is decoded as it is encoded, which preserves its levels
            return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
        return signal**2.4

    def map_colors(self, values: np.ndarray) -> np.ndarray:
        """Convert full-range float samples of shape (..., 3), 0 to 1, to RGB of the same shape."""
        if self.matrix != IDENTITY:
            is_hlg_ictcp = (self.matrix, self.transfer) == (ICTCP, HLG)
            matrix = HLG_ICTCP_MATRIX if is_hlg_ictcp else PLANE_MATRICES[self.matrix]
            values = ((values - np.array([0, 0.5, 0.5])) @ np.linalg.inv(matrix).T).clip(0, 1)
        light = self._decode_transfer(values)
        if self.matrix == ICTCP:
            light = (light @ np.linalg.inv(RGB_TO_LMS).T).clip(0)
        if self.transfer == HLG:  # the OOTF, from scene light to display light
            luminance = light @ np.array([[0.2627], [0.6780], [0.0593]])
            light = light * luminance**0.2 * (HLG_PEAK_NITS / REFERENCE_WHITE_NITS)
        if self.primaries in GAMUT_MATRICES:
            light = light @ np.array(GAMUT_MATRICES[self.primaries]).T
        if self.transfer in (PQ, HLG):
            # One gain for all channels preserves hue; a gain per channel desaturates highlights.
            peak = light.max(-1, keepdims=True)
            light = light * (_compute_highlight_gain(peak) + _compute_highlight_gain(light)) / 2
        return encode_srgb(light) if self.is_srgb_output else light.clip(0, 1) ** (1 / 2.4)

    def build_lut(self) -> np.ndarray:
        """Return `map_colors` of a regular grid: (`LUT_SIZE` ** 3, 3), with red varying fastest."""
        return self.map_colors(np.indices((LUT_SIZE,) * 3).reshape(3, -1)[::-1].T / (LUT_SIZE - 1))


@functools.lru_cache(4)
def build_cube_file(mapping: ColorMapping) -> bytes:
    """Return `mapping` as a 3D LUT in the .cube format, which the `lut3d` filter reads."""
    numbers = np.array([b"%.4f " % (level / 4095) for level in range(4096)])
    rows = numbers.take(np.rint(mapping.build_lut() * 4095).astype(int)).view(np.uint8)
    rows[:, -1] = ord("\n")
    return b"LUT_3D_SIZE %d\n" % LUT_SIZE + rows.tobytes()
