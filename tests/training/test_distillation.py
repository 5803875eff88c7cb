from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch
from msgspec.structs import replace
from support import make_quadrants, run_cli, save_image, write_labeled_dataset
from torch.nn import functional as F

from rmvit import InputError
from rmvit.training.dataset_cache import DatasetCache, open_datasets
from rmvit.training.distillation import Teacher, load_dinov2, normalize_imagenet
from rmvit.training.loop import CHECKPOINT_FILENAME, InitialWeights, run_training
from rmvit.training.losses import compute_distillation_loss
from rmvit.training.recipe import Batch, DataSet, Scene, read_recipe
from rmvit.training.synthesis.batch_generator import BatchGenerator
from rmvit.weights.tensor_file import read_tensor_file

CPU, DINOV2_PATH, WIDTH = torch.device("cpu"), Path("dino.safetensors"), 64
TINY_RECIPE = read_recipe("tiny")
DISTILLATION_RECIPE = replace(TINY_RECIPE, loss=replace(TINY_RECIPE.loss, distillation=1.0))


@pytest.fixture
def tensors(use_temporary_directory):
    """A random DINOv2 of one narrow layer, under the published file's names."""
    layers = {f"attention.attention.{x}": (WIDTH, WIDTH) for x in ("query", "key", "value")}
    layers |= {"attention.output.dense": (WIDTH, WIDTH), "norm1": (WIDTH,), "norm2": (WIDTH,)}
    layers |= {"mlp.fc1": (2 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 2 * WIDTH)}
    layers = {f"encoder.layer.0.{name}": shape for name, shape in layers.items()}
    layers |= {"layernorm": (WIDTH,), "embeddings.patch_embeddings.projection": (WIDTH, 3, 2, 2)}
    shapes = {f"encoder.layer.0.layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2)}
    shapes["embeddings.cls_token"] = (1, 1, WIDTH)
    shapes["embeddings.position_embeddings"] = (1, 10, WIDTH)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator = torch.Generator().manual_seed(0)
    tensors = {name: torch.randn(shape, generator=generator) / 3 for name, shape in shapes.items()}
    safetensors.torch.save_file(tensors, DINOV2_PATH)
    return tensors


def test_load_dinov2_layer_matches_reference(tensors):
    def get_parameters(name):
        return (tensors[f"encoder.layer.0.{name}.{kind}"] for kind in ("weight", "bias"))

    tokens = torch.randn(1, 5, WIDTH, generator=torch.Generator().manual_seed(1))
    scales = [tensors[f"encoder.layer.0.layer_scale{n}.lambda1"] for n in (1, 2)]
    normed = F.layer_norm(tokens, (WIDTH,), *get_parameters("norm1"), 1e-6)
    projections = (
        F.linear(normed, *get_parameters(f"attention.attention.{x}"))
        for x in ("query", "key", "value")
    )
    attended = F.scaled_dot_product_attention(*projections)
    x = tokens + scales[0] * F.linear(attended, *get_parameters("attention.output.dense"))
    hidden = F.gelu(
        F.linear(
            F.layer_norm(x, (WIDTH,), *get_parameters("norm2"), 1e-6), *get_parameters("mlp.fc1")
        )
    )
    expected = x + scales[1] * F.linear(hidden, *get_parameters("mlp.fc2"))
    model = load_dinov2(DINOV2_PATH)
    assert (model.encoder.layer[0](tokens) - expected).abs().max() < 1e-4
    assert not model.training and not any(p.requires_grad for p in model.parameters())


def test_normalize_imagenet_standardizes_each_channel():
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    rgb = (mean + 2 * deviation).expand(2, 1, 3, 4, 5)
    torch.testing.assert_close(normalize_imagenet(rgb), torch.full_like(rgb, 2))


def test_features_are_cached_per_teacher(tensors):
    image = torch.from_numpy(make_quadrants()).permute(2, 0, 1)[None]
    first = Teacher(DINOV2_PATH, CPU, False, Path("features")).get_features(image, "key")
    assert first.shape == (1, WIDTH, 20, 27) and (first.norm(dim=1) - 1).abs().max() < 0.01
    reloaded = Teacher(DINOV2_PATH, CPU, False, Path("features"))
    reloaded.compute_features = None
    assert torch.equal(reloaded.get_features(image, "key"), first)
    safetensors.torch.save_file({name: -x.half() for name, x in tensors.items()}, DINOV2_PATH)
    assert not torch.equal(
        Teacher(DINOV2_PATH, CPU, False, Path("features")).get_features(image, "key"), first
    )


def test_feature_cache_separates_equal_clip_names(tensors):
    save_image("a/0.png", make_quadrants())
    save_image("b/0.png", ~make_quadrants())
    data = {name: DataSet(name, "backgrounds") for name in "ab"}
    recipe = replace(TINY_RECIPE, data=data, scene={"photo": Scene({"a": 1, "b": 1})})
    datasets, teacher = (
        open_datasets(recipe, Path()),
        Teacher(DINOV2_PATH, CPU, False, Path("features")),
    )
    dataset_cache = DatasetCache(recipe, datasets, CPU, None, teacher)
    assert not torch.equal(
        *(dataset_cache.get_teacher_features(datasets[name][0]) for name in "ab")
    )


def test_teacher_rejects_invalid_file(tensors):
    del tensors["layernorm.bias"]
    safetensors.torch.save_file(tensors, "incomplete")
    safetensors.torch.save_file({"other": torch.zeros(1)}, DINOV2_PATH)
    for path in (DINOV2_PATH, Path("absent"), Path("incomplete")):
        with pytest.raises(InputError, match=f"{path} does not hold facebook/dinov2-small"):
            Teacher(path, CPU, False, Path("features"))


@pytest.mark.parametrize(
    "scene", [Scene({"people": 1}), Scene({"rooms": 1}, {"people": 1}, (0, 2))]
)
def test_features_are_warped_with_pixels(scene):
    person = np.pad(np.full((24, 20), 255, np.uint8), [(6, 18), (8, 36)])
    save_image("rooms/0.png", 0 * make_quadrants())
    save_image("people/image/0.png", np.dstack([person] * 3))
    save_image("people/alpha/0.png", person)
    data = {"people": DataSet("people"), "rooms": DataSet("rooms", "backgrounds")}
    recipe = replace(TINY_RECIPE, data=data, scene={"photo": scene})
    teacher = SimpleNamespace(get_features=lambda rgb, key: rgb / 255)
    dataset_cache = DatasetCache(recipe, open_datasets(recipe, Path()), CPU, None, teacher)
    inputs = BatchGenerator(recipe, dataset_cache).generate_batch(
        Batch({"photo": 1}, (192, 128), 6, 2), (0,), 0
    )
    assert inputs.features.shape == (2, 6, 3, 8, 12)
    cells = F.avg_pool2d(inputs.alpha[:, :, 0], 16)
    assert torch.stack([cells.flatten(), inputs.features[:, :, 0].flatten()]).corrcoef()[0, 1] > 0.9


def test_distillation_loss_ignores_magnitude_and_missing_features():
    features = torch.tensor([[1.0, 0], [0, 0]]).view(1, 1, 2, 1, 2)
    for predicted, expected in (([[5, 3], [0, 7]], 0), ([[0, 3], [5, 7]], 0.5)):
        loss = compute_distillation_loss(torch.tensor(predicted).view(1, 2, 1, 2), features)
        assert loss == pytest.approx(expected, abs=1e-5)


def test_distillation_run_learns_and_resumes_exactly(tensors):
    def run_recipe(run_directory, **options):
        initial_weights = InitialWeights(teacher=DINOV2_PATH)
        run_training(
            DISTILLATION_RECIPE, Path("set"), Path(run_directory), initial_weights, "cpu", **options
        )
        return read_tensor_file(Path(run_directory, CHECKPOINT_FILENAME), "checkpoint")[0]

    write_labeled_dataset("set", 6)
    terms = []
    uninterrupted = run_recipe(
        "uninterrupted", progress=lambda report: terms.append(report.loss_terms["distillation"])
    )
    assert terms[-1] < 0.9 * terms[0] and "student/fine.weight" in uninterrupted
    run_recipe("resumed", minutes=0)
    resumed = run_recipe("resumed")
    assert [
        name for name in uninterrupted if not np.array_equal(uninterrupted[name], resumed[name])
    ] == []


def test_train_command_accepts_teacher_file(tensors):
    Path("mine.toml").write_text('extends = "tiny"\nloss = { distillation = 1.0 }')
    options = ("--data", write_labeled_dataset("set"), "--teacher", DINOV2_PATH, "--minutes", 0)
    assert run_cli("train", "mine.toml", "run", *options).returncode == 0
    assert list(Path("run/features").glob("*/*"))
