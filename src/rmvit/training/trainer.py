"""One training step: the forward and backward pass, the optimizer and the weight average."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rmvit.core.errors import TrainingError
from rmvit.model.network import RMViT
from rmvit.training.distillation import Student, Teacher
from rmvit.training.distributed import ProcessGroup
from rmvit.training.losses import compute_loss_terms
from rmvit.training.pretrained import get_pretrained_blocks
from rmvit.training.recipe import Batch, Loss, Recipe, Stage
from rmvit.training.schedule import ScheduledStep
from rmvit.training.soap import SOAP
from rmvit.training.synthesis.batch_generator import TrainingBatch

MAX_CONSECUTIVE_SKIPS = 20  # non-finite steps before the run fails


@dataclass
class Counters:
    """A run's progress. Checkpoints store these fields by name."""

    step: int = 0  # the index in the schedule, which also determines the data
    updates: int = 0  # steps that this optimizer has applied
    frames: int = 0  # seen by the weights, in this run and those it started from
    skipped: int = 0
    skipped_in_a_row: int = 0
    seconds: float = 0.0
    best: float | None = None  # the lowest holdout MAD


def uses_bf16(recipe: Recipe, device: torch.device) -> bool:
    """Return whether `recipe` enables mixed precision and `device` has native bfloat16."""
    if not recipe.mixed_precision:
        return False
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


class Objective(nn.Module):
    """The network and its loss as one module, for DistributedDataParallel to wrap."""

    def __init__(
        self, network: RMViT, student: Student | None, weights: Loss, use_bf16: bool
    ) -> None:
        super().__init__()
        self.network, self.student, self.weights = network, student, weights
        self.use_bf16 = use_bf16

    def forward(
        self, inputs: TrainingBatch, state: list[Tensor], batch: Batch
    ) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Return the weighted loss terms and the detached float32 recurrent state."""
        feature_pair = None
        with torch.autocast(inputs.frames.device.type, torch.bfloat16, enabled=self.use_bf16):
            prediction = self.network(inputs.frames, state, batch.downsample, batch.guided)
            if self.student and inputs.features is not None:
                feature_pair = self.student(*prediction.encoded), inputs.features
        terms = compute_loss_terms(prediction, inputs.alpha, batch.task, self.weights, feature_pair)
        return terms, [tensor.detach().float() for tensor in prediction.state]


class Trainer:
    """Owns the network, its exponential moving average, the optimizer and recurrent states."""

    def __init__(
        self,
        network: RMViT,
        recipe: Recipe,
        process_group: ProcessGroup,
        counters: Counters,
        teacher: Teacher | None = None,
    ) -> None:
        self.network = network.to(process_group.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.averaged_network = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.recipe, self.process_group, self.counters = recipe, process_group, counters
        self.recurrent_states: dict[str, list[Tensor]] = {}  # by batch stream
        self.teacher, self.student = teacher, None
        self.parameters = dict(network.named_parameters())  # including the student's
        if teacher:
            fine_channels, coarse_channels = network.encoder.channels[-2:]
            self.student = Student(fine_channels, coarse_channels, teacher.channel_count)
            self.student.to(process_group.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            self.parameters |= self.student.named_parameters("student")
        backbone_parameters = {
            p for block in get_pretrained_blocks(network.encoder) for p in block.parameters()
        }
        groups = [
            {
                "params": [
                    p
                    for p in self.parameters.values()
                    if (p in backbone_parameters) == is_pretrained and (p.ndim > 1) == has_decay
                ],
                "pretrained": is_pretrained,
                "weight_decay": recipe.weight_decay * has_decay,
            }
            for is_pretrained in (True, False)
            for has_decay in (True, False)
        ]
        self.optimizer: torch.optim.Optimizer = (
            SOAP(groups) if recipe.optimiser == "soap" else torch.optim.AdamW(groups, fused=True)
        )
        self._stage: Stage | None = None
        self._objective: nn.Module
        self._current_tensors, self._averaged_tensors = (
            [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
            for model in (self.network, self.averaged_network)
        )

    def _start_stage(self, stage: Stage) -> None:
        self._stage = stage
        self.network.train(not stage.fixed_norms).requires_grad_(True)
        self.network.encoder.stages[: stage.frozen].eval().requires_grad_(False)
        use_bf16 = uses_bf16(self.recipe, self.process_group.device)
        self._objective = Objective(
            self.network, self.student, stage.loss or self.recipe.loss, use_bf16
        )
        if self.process_group.world_size > 1:
            self._objective = nn.parallel.DistributedDataParallel(
                self._objective, broadcast_buffers=False, find_unused_parameters=True
            )

    def _get_input_state(self, stream: str, batch: Batch, inputs: TrainingBatch) -> list[Tensor]:
        initial_state = self.network.create_initial_state(inputs.frames, batch.downsample)
        previous_state = self.recurrent_states.get(stream, [])
        if [x.shape for x in previous_state] != [x.shape for x in initial_state]:
            return initial_state
        carry_mask = inputs.carry_mask[:, None, None, None]
        return [
            zeros.addcmul_(x, carry_mask)
            for zeros, x in zip(initial_state, previous_state, strict=True)
        ]

    def run_step(
        self, step: ScheduledStep, inputs: TrainingBatch, prefetch_batch: Callable[[], object]
    ) -> dict[str, float]:
        """Train on `inputs`. Return the loss terms, or {} if a non-finite gradient skips the step.

        `prefetch_batch` runs after the backward pass is queued, before a GPU is synchronized.
        """
        if step.stage is not self._stage:
            self._start_stage(step.stage)
        counters, stage, stream = self.counters, step.stage, "{}.{}".format(*step.stream)
        buffers = list(self.network.buffers())
        saved_buffers = [buffer.clone() for buffer in buffers]
        state = self._get_input_state(stream, step.batch, inputs)
        terms, state = self._objective(inputs, state, step.batch)
        self.optimizer.zero_grad()
        values = torch.stack(list(terms.values()))
        values.sum().backward()
        max_norm = self.recipe.clip_norm or float("inf")
        gradient_norm = nn.utils.clip_grad_norm_(self.parameters.values(), max_norm, foreach=True)
        counters.step += 1
        prefetch_batch()
        self.recurrent_states = {
            name: tensors
            for name, tensors in self.recurrent_states.items()
            if name != stream and name.startswith(f"{step.stream[0]}.")
        }
        if not gradient_norm.isfinite():  # gradients are averaged, so every process agrees
            torch._foreach_copy_(buffers, saved_buffers)
            counters.skipped += 1
            counters.skipped_in_a_row += 1
            if counters.skipped_in_a_row >= MAX_CONSECUTIVE_SKIPS:
                raise TrainingError(
                    f"{MAX_CONSECUTIVE_SKIPS} steps in a row were not finite, "
                    f"up to step {counters.step}; lower the rate or disable mixed_precision"
                )
            return {}

        counters.updates += 1
        counters.skipped_in_a_row = 0
        counters.frames += step.batch.frames * step.batch.clips * self.process_group.world_size
        rate = step.learning_rate * min(1, counters.updates / max(1, self.recipe.warmup))
        for group in self.optimizer.param_groups:
            group["lr"] = rate * (stage.backbone_rate if group["pretrained"] else 1)
        self.optimizer.step()
        update_weight = max(1 - self.recipe.average, 9 / (counters.updates + 9))
        torch._foreach_lerp_(self._averaged_tensors, self._current_tensors, update_weight)
        self.recurrent_states[stream] = state
        return dict(zip(terms, values.tolist(), strict=True))
