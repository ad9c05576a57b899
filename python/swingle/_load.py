"""Loads a run's weights into the model that was exported."""

import os
from collections.abc import Iterable
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ._trace import running_norms


def load_weights(model: nn.Module, path: str | os.PathLike[str]) -> None:
    """Copies the weights of a run's folder, or of a safetensors file, into the model.

    Each tensor must have a name and a shape of the model's state_dict. Each parameter and running statistic
    must be in the file, a tied one under any name. Otherwise this raises ValueError and changes nothing.
    """
    file = Path(path, "weights.safetensors") if Path(path).is_dir() else Path(path)
    saved, state = load_file(file), model.state_dict(keep_vars=True)
    known = saved.keys() & state.keys()
    covered = {id(state[name]) for name in known}
    faults = {
        "the model has no": saved.keys() - known,
        "the file lacks": [name for name, tensor in learned(model) if id(tensor) not in covered],
        "shapes differ for": [name for name in known if saved[name].shape != state[name].shape],
    }
    found = [f"{words} {some_of(sorted(names))}" for words, names in faults.items() if names]
    if found:
        raise ValueError(f"{file} is not this model's: {'; '.join(found)}")
    with torch.no_grad():
        for name, tensor in saved.items():
            state[name].copy_(tensor)


def learned(model: nn.Module) -> Iterable[tuple[str, Tensor]]:
    yield from model.named_parameters()
    for name, norm in running_norms(model).items():
        yield f"{name}.running_mean", norm.running_mean
        yield f"{name}.running_var", norm.running_var


def some_of(names: list[str]) -> str:
    return ", ".join(map(repr, names[:3])) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
