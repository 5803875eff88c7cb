"""The WebSocket protocol: JSON requests tagged by `type`, JPEG camera frames, and previews."""

import io
import struct
from typing import Annotated, Any, Literal

import cv2
import msgspec
import numpy as np
from PIL import Image
from starlette.websockets import WebSocketDisconnect

from rmvit.core.errors import InputError, OptionError
from rmvit.core.frame import Frame
from rmvit.core.image_codec import encode_image
from rmvit.core.options import CompositingOptions, DespillMode
from rmvit.studio.file_store import StoredFile

JPEG_QUALITY = 88
MAX_FRAME_SIDE = 1920  # pixels, of camera frames and previews
DISCONNECT_ERRORS = (WebSocketDisconnect, RuntimeError)  # raised by sending to a closed socket
BACKGROUND_PATTERN = r"\A(blur|transparent|file|#[0-9a-f]{6})\Z"  # a client cannot name a path
PLACEHOLDER_COLOR = "#2a3340"  # previewed until a background file is uploaded

type View = Literal["composite", "cutout", "matte"]


class RequestHeader(msgspec.Struct):
    """Decoded first, so that an error can name the type of an invalid request."""

    type: str


class SettingsRequest(msgspec.Struct, tag="settings"):
    """The only options that a client can set. A `background` of "file" selects its upload."""

    background: Annotated[str, msgspec.Meta(pattern=BACKGROUND_PATTERN)]
    blur: float
    choke: int
    feather: float
    despill: DespillMode
    view: Literal["result", "matte"]
    # The server only stores the remaining fields, to restore the page's controls.
    mode: Literal["camera", "file"] = "camera"
    color: Annotated[str, msgspec.Meta(pattern=r"\A#[0-9a-f]{6}\Z")] = "#00ff00"
    format: Annotated[str, msgspec.Meta(max_length=8)] = ""  # the last one that the user selected

    def to_options(self, background_file: StoredFile | None) -> CompositingOptions:
        """Return the options that affect the output, or raise `OptionError`."""
        file_background = background_file.path if background_file else PLACEHOLDER_COLOR
        return CompositingOptions(
            background=file_background if self.background == "file" else self.background,
            blur=self.blur if self.background == "blur" else CompositingOptions.blur,
            choke=self.choke,
            feather=self.feather,
            despill=self.despill,
        )


DEFAULT_SETTINGS = SettingsRequest(
    background="blur",
    blur=CompositingOptions.blur,
    choke=CompositingOptions.choke,
    feather=CompositingOptions.feather,
    despill=CompositingOptions.despill,
    view="result",
)


class PreviewRequest(msgspec.Struct, tag="preview"):
    seconds: Annotated[float, msgspec.Meta(ge=0)]
    format: str = "mp4"  # determines whether a background file keeps its transparency


class ConvertRequest(msgspec.Struct, tag="convert"):
    format: str


class CancelRequest(msgspec.Struct, tag="cancel"):
    """Cancels the running conversion."""


class StopRequest(msgspec.Struct, tag="stop"):
    """Reports that the camera has stopped."""


class RemoveRequest(msgspec.Struct, tag="remove"):
    """Deletes the uploads and the result."""


Request = (
    SettingsRequest | PreviewRequest | ConvertRequest | CancelRequest | StopRequest | RemoveRequest
)


def decode_json(text: str, request_type: Any) -> Any:
    """Decode `text` as `request_type`, or raise `OptionError`."""
    try:
        return msgspec.json.decode(text, type=request_type)
    except (msgspec.DecodeError, RecursionError) as error:
        raise OptionError(f"invalid request: {error}") from error


def describe_upload(file: StoredFile) -> dict[str, object]:
    """Return the fields that a page displays. `seconds` and the mean frame `step` span a slider."""
    timestamps = file.timeline.timestamps
    step = timestamps[-1] / max(1, len(timestamps) - 1) or 1
    return {
        "id": file.path.stem,
        "name": file.display_name,
        "still": file.timeline.is_still,
        "seconds": float(step * len(timestamps)),
        "step": float(step),
    }


def decode_camera_frame(jpeg: bytes) -> np.ndarray:
    """Return uint8 RGB of shape (height, width, 3), or raise `InputError`."""
    try:
        with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as image:
            if (side := max(image.size)) > MAX_FRAME_SIDE:
                raise InputError(f"camera frame sides must be at most {MAX_FRAME_SIDE}, got {side}")
        rgb = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
    except (OSError, Image.DecompressionBombError):
        rgb = None
    if rgb is None:
        raise InputError("the camera frame is not a valid JPEG")
    return rgb


def _encode_alpha_mask(alpha: np.ndarray) -> bytes:
    """Return a palette PNG, at one byte per pixel, whose transparency is `alpha`."""
    image = Image.fromarray(alpha)
    image.putpalette(bytes(768))
    image.save(data := io.BytesIO(), "PNG", transparency=bytes(range(256)), compress_level=1)
    return data.getvalue()


def encode_preview(result: Frame, view: View, original: Frame | None = None) -> bytes:
    """Encode three parts, each prefixed with its length as a big-endian uint32.

    Args:
        result: uint8 RGB with alpha. The first part is a JPEG of its alpha for the "matte" view,
            and otherwise of its colors.
        view: The second part is a PNG alpha mask for "cutout", and otherwise empty.
        original: The uint8 RGB input, if the client lacks it. The third part is its JPEG, or empty.
    """
    assert result.alpha is not None
    parts = (
        encode_image(result.alpha if view == "matte" else result.planes[0], ".jpg", JPEG_QUALITY),
        _encode_alpha_mask(result.alpha) if view == "cutout" else b"",
        encode_image(original.planes[0], ".jpg", JPEG_QUALITY) if original else b"",
    )
    return b"".join(struct.pack(">I", len(part)) + part for part in parts)
