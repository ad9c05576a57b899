"""Calls a model as the exporter needs it: tensors in, one tensor out, in training mode."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules.batchnorm import _BatchNorm

Example: TypeAlias = Tensor | Sequence[Any] | Mapping[str, Any]


def name_arguments(model: nn.Module, example: Example) -> dict[str, Any]:
    if isinstance(example, Mapping):
        return dict(example)
    values = [example] if isinstance(example, Tensor) else list(example)
    parameters = inspect.signature(model.forward).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return {names[i] if i < len(names) else f"input_{i}": value for i, value in enumerate(values)}


def two_samples(arguments: Mapping[str, Any]) -> dict[str, Tensor]:
    """One sample would freeze the batch. Copies keep a tensor that is given twice from becoming one input."""
    tensors = {name: value for name, value in arguments.items() if isinstance(value, Tensor)}
    sizes = {len(tensor) if tensor.dim() else 0 for tensor in tensors.values()}
    if len(sizes) != 1 or 0 in sizes:
        shapes = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in tensors.items())
        raise ValueError(
            f"the example needs tensors with the batch on axis 0 of each, and has {shapes or 'no tensor'}"
        )
    return {name: tensor.detach()[[0, -1]] for name, tensor in tensors.items()}


def choose_output(result: Any, key: str | int | None) -> Tensor:
    if isinstance(result, Tensor):
        choices: dict[Any, Any] = {0: result}
    else:
        choices = dict(result.items() if isinstance(result, Mapping) else enumerate(result))
    tensors = {name: value for name, value in choices.items() if isinstance(value, Tensor)}
    chosen = next(iter(tensors), None) if key is None else key
    if chosen not in tensors:
        raise ValueError(f"the model has no tensor output {chosen!r}; its outputs are {list(tensors)}")
    return tensors[chosen]


class Call(nn.Module):
    """The model with the example's other arguments bound. Its weights' names gain PREFIX."""

    PREFIX = "model."

    def __init__(self, model: nn.Module, example: Example, output: str | int | None) -> None:
        super().__init__()
        arguments = name_arguments(model, example)
        self.model, self.output, self.by_keyword = model, output, isinstance(example, Mapping)
        self.example = two_samples(arguments)
        self.arguments = {name: None if name in self.example else value for name, value in arguments.items()}

    def forward(self, inputs: tuple[Tensor, ...]) -> Tensor:
        arguments = self.arguments | dict(zip(self.example, inputs, strict=True))
        result = self.model(**arguments) if self.by_keyword else self.model(*arguments.values())
        return choose_output(result, self.output)

    def trained_parameters(self) -> set[int]:
        """The ids of those that get a gradient: not frozen, unused, or used only under no_grad."""
        copies = {name: buffer.clone() for name, buffer in self.named_buffers()}  # which a call may update
        with torch.enable_grad():
            waiting = [torch.func.functional_call(self, copies, (tuple(self.example.values()),)).grad_fn]
        seen = set()
        while waiting:
            function = waiting.pop()
            if function is not None and function not in seen:
                seen.add(function)
                waiting.extend(source for source, _ in function.next_functions)
        return {id(function.variable) for function in seen if hasattr(function, "variable")}


def running_norms(model: nn.Module) -> dict[str, _BatchNorm]:
    layers = model.named_modules()
    return {name: m for name, m in layers if isinstance(m, _BatchNorm) and m.track_running_stats}


@contextmanager
def ready_to_trace(model: nn.Module) -> Iterator[None]:
    """Training mode, but for batch norm, which would move its statistics and not every PyTorch can export."""
    modes = {layer: layer.training for layer in model.modules()}
    configs = (getattr(layer, "config", None) for layer in modes)
    caching: dict[int, Any] = {
        id(config): config for config in configs if getattr(config, "use_cache", False)
    }
    try:
        model.train()
        for norm in running_norms(model).values():
            norm.eval()
        for config in caching.values():
            config.use_cache = False
        # Fused attention has strides of its own, on which the exporter fails for some models.
        with sdpa_kernel(SDPBackend.MATH), torch.random.fork_rng(devices=[]):
            yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode
        for config in caching.values():
            config.use_cache = True
