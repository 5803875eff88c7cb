import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch
from support import list_files, read_video, run_cli, write_video

import rmvit
from rmvit.backends.openvino_backend import ov  # imported with telemetry disabled
from rmvit.core.geometry import Size, scale_size
from rmvit.core.options import BUNDLED_WEIGHTS_PATH, MattingOptions
from rmvit.core.resize import resize_image
from rmvit.model.export import export_model
from rmvit.model.guided_filter import refine_alpha
from rmvit.model.serialization import load_network
from rmvit.weights.architecture import Architecture
from rmvit.weights.weights_file import Weights

SIZE, DOWNSAMPLE = Size(542, 506), 0.45
EXAMPLES = re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/export.md").read_text(), re.DOTALL
)


@pytest.fixture(autouse=True)
def disable_telemetry(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")


@pytest.fixture(scope="module")
def frames(sample_frames):
    return np.stack(
        [cv2.resize(rgb, SIZE[::-1], interpolation=cv2.INTER_AREA) for rgb in sample_frames[:30]]
    )


@pytest.fixture(scope="module")
def expected(frames):
    """Mattes of the unfolded PyTorch network, on frames downsampled by `resize_image`."""
    downsampled = np.stack(
        [resize_image(rgb.astype("f4"), scale_size(SIZE, DOWNSAMPLE)) for rgb in frames]
    )
    downsampled, full = (torch.tensor(x).permute(0, 3, 1, 2) / 255 for x in (downsampled, frames))
    with torch.no_grad():
        alpha = load_network(Weights.read(BUNDLED_WEIGHTS_PATH))(downsampled[:, None]).alpha[:, 0]
    return refine_alpha(downsampled, alpha, full, Architecture())[:, 0].numpy()


def run_sequence(step, state, frames):
    mattes = []
    for rgb in frames:
        alpha, *state = step(rgb[None], *state)
        mattes.append(np.asarray(alpha))
    return np.stack(mattes)


@pytest.mark.parametrize(
    ("half", "size", "tolerance"), [(False, None, 1e-4), (True, None, 1e-3), (False, SIZE, 1e-4)]
)
def test_onnx_matches_pytorch(frames, expected, half, size, tolerance):
    import onnxruntime

    export_model(Path("out.onnx"), MattingOptions(downsample=DOWNSAMPLE), size, half)
    model = onnx.load("out.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert list_files() == ["out.onnx"] and {node.domain for node in model.graph.node} == {""}
    # TensorRT accepts a uint8 tensor only as the input of a Cast.
    (cast,) = (node for node in model.graph.node if "frame" in node.input)
    assert cast.op_type == "Cast" and cast.attribute[0].i == onnx.TensorProto.FLOAT

    session = onnxruntime.InferenceSession("out.onnx")
    names, shapes = zip(*((port.name, port.shape) for port in session.get_inputs()), strict=True)
    dynamic_dimensions = [n for port in session.get_outputs()[1:] for n in port.shape]
    dynamic_dimensions = [
        n
        for n in [*dynamic_dimensions, *(n for shape in shapes for n in shape)]
        if not isinstance(n, int)
    ]
    assert len(set(dynamic_dimensions)) == len(dynamic_dimensions) == (0 if size else 18)
    state = [
        np.zeros([n if isinstance(n, int) else 1 for n in shape], "f2" if half else "f4")
        for shape in shapes[1:]
    ]
    compiled = ov.compile_model("out.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    for step in (
        lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True))),
        lambda *inputs: compiled(inputs).to_tuple(),
    ):
        assert abs(run_sequence(step, state, frames) - expected).mean((1, 2)).max() < tolerance
    default_precision = ov.compile_model("out.onnx", "CPU")  # bf16 on some CPUs
    last_matte = run_sequence(
        lambda *inputs: default_precision(inputs).to_tuple(), state, frames[:8]
    )[-1]
    assert np.percentile(abs(last_matte - expected[7]), 99.9) < 0.2


@pytest.mark.parametrize(("half", "tolerance"), [(False, 1e-4), (True, 1e-3)])
def test_exported_program_matches_pytorch(frames, expected, half, tolerance):
    export_model(Path("rmvit.pt2"), MattingOptions(downsample=DOWNSAMPLE), SIZE, half)
    exec(EXAMPLES[1], namespace := {})
    mattes = run_sequence(
        namespace["step"], namespace["program"].example_inputs[0][1:], torch.tensor(frames)
    )
    assert abs(mattes - expected).mean((1, 2)).max() < tolerance


def test_export_and_matter_use_the_filter_named_in_the_weights(frames):
    import onnxruntime

    weights, path = Weights.read(BUNDLED_WEIGHTS_PATH), Path("color.safetensors")
    filter_fields = {"guided_filter": "color", "guide_epsilon": 1e-4}
    replace(weights, architecture=weights.architecture | filter_fields).write(path)
    network, rgb = load_network(Weights.read(path)), frames[0]
    downsampled_rgb = resize_image(rgb.astype("f4"), scale_size(SIZE, DOWNSAMPLE))
    downsampled, full = (
        torch.tensor(x).permute(2, 0, 1)[None] / 255 for x in (downsampled_rgb, rgb)
    )
    with torch.no_grad():
        alpha = network(downsampled.expand(2, 1, -1, -1, -1)).alpha[-1]  # `Matter` runs it twice
    expected, gray = (
        refine_alpha(downsampled, alpha, full, architecture)[0, 0].numpy()
        for architecture in (Architecture(**filter_fields), Architecture())
    )
    filter_difference = abs(gray - expected).mean()
    actual = rmvit.Matter(path, DOWNSAMPLE, "cpu").alpha(rgb) / 255
    assert abs(actual - expected).mean() < filter_difference / 2

    export_model(Path("out.onnx"), MattingOptions(model=path, downsample=DOWNSAMPLE), None, False)
    session = onnxruntime.InferenceSession("out.onnx")
    names = [port.name for port in session.get_inputs()]
    state = [np.zeros((1, width, 1, 1), "f4") for width in network.architecture.state_widths]
    compiled = ov.compile_model("out.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    for step in (
        lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True))),
        lambda *inputs: compiled(inputs).to_tuple(),
    ):
        assert (
            abs(run_sequence(step, state, [rgb, rgb])[-1] - expected).mean()
            < 1e-4
            < filter_difference
        )
    default_precision = ov.compile_model("out.onnx", "CPU")  # bf16 on some CPUs
    actual = run_sequence(lambda *inputs: default_precision(inputs).to_tuple(), state, [rgb, rgb])[
        -1
    ]
    assert np.percentile(abs(actual - expected), 99.9) < 0.2


def test_documented_onnx_example_matches_matter(sample_frames):
    assert run_cli("export", "rmvit.onnx", "--downsample", 0.5).returncode == 0
    write_video("talk.mp4", sample_frames[:10])
    exec(EXAMPLES[0], namespace := {})
    matter = rmvit.Matter(downsample=0.5)
    *_, expected = map(matter.alpha, read_video("talk.mp4").frames)
    assert (
        len(EXAMPLES[0].splitlines()) <= 10
        and abs(namespace["alpha"] - expected / 255).mean() < 0.004
    )
    with pytest.raises(rmvit.InputError, match="is for other runtimes"):
        rmvit.Matter("rmvit.onnx")


def test_safetensors_export_preserves_tensors_and_metadata(sample_frames):
    export_model(Path("exported.safetensors"), MattingOptions(), None, False)
    exported, bundled = (
        Weights.read(Path("exported.safetensors")),
        Weights.read(BUNDLED_WEIGHTS_PATH),
    )
    np.testing.assert_equal(exported.tensors, bundled.tensors)
    assert exported.training == bundled.training
    mattes = [
        rmvit.Matter(model).alpha(sample_frames[0]) for model in ("exported.safetensors", None)
    ]
    assert abs(np.subtract(*mattes, dtype=int)).mean() < 0.5


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("out.pth", None, r"use \.onnx"),
        ("out.safetensors", SIZE, "do not apply to a .safetensors"),
        ("out.onnx", Size(9000, 9000), "each side must be"),
    ],
)
def test_invalid_options_raise_and_write_nothing(name, size, message):
    with pytest.raises(rmvit.OptionError, match=message):
        export_model(Path(name), MattingOptions(), size, False)
    assert not list_files()


@pytest.mark.parametrize("downsample", [0.25, 0.1])
def test_dynamic_onnx_halves_frames_of_an_untraced_size(frames, downsample):
    import onnxruntime

    export_model(Path("out.onnx"), MattingOptions(downsample=downsample), None, False)
    session = onnxruntime.InferenceSession("out.onnx")
    state = {p.name: np.zeros((1, p.shape[1], 1, 1), "f4") for p in session.get_inputs()[1:]}
    frame = frames[:1, :540, :500].copy()
    actual = session.run(None, {"frame": frame, **state})[0]
    network = load_network(Weights.read(BUNDLED_WEIGHTS_PATH)).requires_grad_(False)
    rgb = torch.tensor(frame).permute(0, 3, 1, 2)[None] / 255
    assert abs(actual - network(rgb, downsample=downsample).alpha[0, 0, 0].numpy()).mean() < 1e-4


def test_existing_output_is_replaced_only_with_overwrite():
    (path := Path("out.safetensors")).write_bytes(b"old")
    with pytest.raises(rmvit.RmvitError, match="overwrite"):
        export_model(path, MattingOptions(), None, False)
    assert path.read_bytes() == b"old"
    export_model(path, MattingOptions(), None, False, overwrite=True)
    assert Weights.read(path).training == Weights.read(BUNDLED_WEIGHTS_PATH).training
