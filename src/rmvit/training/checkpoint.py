"""Checkpoints: the complete training state, from which a run resumes exactly."""

from pathlib import Path

import msgspec
import torch
from torch import Tensor

from rmvit.training.trainer import Counters, Trainer
from rmvit.weights.tensor_file import read_tensor_file, write_tensor_file


def _get_optimizer_prefix(trainer: Trainer, parameter_name: str) -> str:
    """Each optimizer has its own key prefix, so that it never loads another's state."""
    optimizer = trainer.recipe.optimiser
    return f"{'optimiser' if optimizer == 'adamw' else optimizer}/{parameter_name}/"


def save_checkpoint(trainer: Trainer, path: Path) -> None:
    """Write the trainer's state. Every process must call this; only rank 0 writes."""
    tensors = {
        f"memory/{stream}/{level}": trainer.process_group.gather(state)
        for stream, states in sorted(trainer.recurrent_states.items())
        for level, state in enumerate(states)
    }
    if trainer.process_group.rank:
        return
    tensors |= trainer.network.state_dict(prefix="network/")
    tensors |= trainer.averaged_network.state_dict(prefix="average/")
    if trainer.student:
        tensors |= trainer.student.state_dict(prefix="student/")
    for name, parameter in trainer.parameters.items():
        moments = trainer.optimizer.state.get(parameter, {})
        tensors |= {_get_optimizer_prefix(trainer, name) + key: x for key, x in moments.items()}
    write_tensor_file(
        path,
        "checkpoint",
        {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()},
        counters=msgspec.to_builtins(trainer.counters),
        architecture=msgspec.to_builtins(trainer.network.architecture),
    )


def restore_checkpoint(trainer: Trainer, path: Path) -> None:
    """Load a checkpoint into `trainer`, whose network must have the same layers.

    Recurrent states are dropped if the checkpoint was written with a different world size.
    """
    arrays, fields = read_tensor_file(path, "checkpoint")
    process_group = trainer.process_group

    def load_tensors(prefix: str) -> dict[str, Tensor]:
        return {
            name.removeprefix(prefix): torch.tensor(array, device=process_group.device)
            for name, array in sorted(arrays.items())
            if name.startswith(prefix)
        }

    trainer.counters = Counters(**fields["counters"])
    trainer.network.load_state_dict(load_tensors("network/"))
    trainer.averaged_network.load_state_dict(load_tensors("average/"))
    if trainer.student and (student_state := load_tensors("student/")):
        trainer.student.load_state_dict(student_state)
    for name, parameter in trainer.parameters.items():
        for key, moment in load_tensors(_get_optimizer_prefix(trainer, name)).items():
            if moment.shape == parameter.shape:  # fused AdamW needs the parameter's memory format
                moment = torch.empty_like(parameter).copy_(moment)
            trainer.optimizer.state[parameter][key] = moment
    for name, rank_states in load_tensors("memory/").items():
        if len(rank_states) == process_group.world_size:
            stream = name.split("/")[0]
            trainer.recurrent_states.setdefault(stream, []).append(rank_states[process_group.rank])
