"""Writes a case: an ONNX model, its data, a job, and what PyTorch computes for that job in float64."""

import contextlib
import copy
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torch.nn.functional as F
import yaml
from safetensors.numpy import save_file
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

ADAMW = {"name": "adamw", "lr": 1e-3, "betas": [0.9, 0.95], "eps": 1e-5, "weight_decay": 0.1}
SGD = {"name": "sgd", "lr": 0.01, "momentum": 0.9}
GENTLE = {"name": "sgd", "lr": 1e-4, "momentum": 0.9}  # deep stacks of batch norm amplify rounding
MSE = {"name": "mse"}
PIXELS = {"name": "cross_entropy", "class_axis": 1}
BATCH = 7  # no rank count from 2 to 6 divides it
COUNT = 26  # step 4 gets a short batch, and step 5 starts the second epoch
STEPS = 6
State = dict[str, Tensor]


@dataclass(frozen=True)
class Case:
    model: Callable[[], nn.Module]
    samples: Callable[[int], tuple[Tensor, ...]]  # the inputs, then the target
    optimizer: dict[str, Any] = field(default_factory=lambda: ADAMW)
    loss: dict[str, Any] = field(default_factory=lambda: {"name": "cross_entropy"})
    inputs: tuple[str, ...] = ("x",)
    exporters: tuple[str, ...] = ("dynamo", "script")  # or "train": dynamo, with batch norm in training mode
    plain_attention: bool = False  # the exporter fails on some models' fused attention


def is_exported_in_eval_mode(exporter: str, model: nn.Module) -> bool:
    norms = (isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in model.modules())
    return exporter == "dynamo" and any(norms)


def export(case: Case, exporter: str, model: nn.Module, example: tuple[Tensor, ...], path: Path) -> None:
    """The two calls of docs/models.md, without the helper."""
    options: dict[str, Any] = {
        "optimize": False,
        "external_data": False,
        "verbose": False,
        "dynamic_shapes": tuple({0: "batch"} for _ in example),
    }
    if exporter == "script":
        options = {
            "dynamo": False,
            "opset_version": 17,
            "do_constant_folding": False,
            "training": torch.onnx.TrainingMode.TRAINING,
            "dynamic_axes": {name: {0: "batch"} for name in case.inputs},
        }
    model = copy.deepcopy(model).train(not is_exported_in_eval_mode(exporter, model))
    with sdpa_kernel(SDPBackend.MATH) if case.plain_attention else contextlib.nullcontext():
        torch.onnx.export(model, example, path, input_names=list(case.inputs), output_names=["y"], **options)


def tidy(path: Path, start: State) -> set[str]:
    """Drops source locations and undoes what tracing did to running statistics. Returns the stored names."""
    proto = onnx.load(path)
    for node in proto.graph.node:
        node.doc_string = ""
        notes = [copy.copy(note) for note in node.metadata_props if "aten.embedding.default]" in note.value]
        del node.metadata_props[:]
        node.metadata_props.extend(notes)  # only these know of padding_idx
    for tensor in proto.graph.initializer:
        if tensor.name.endswith(("running_mean", "running_var")):
            tensor.CopyFrom(onnx.numpy_helper.from_array(start[tensor.name].numpy(), tensor.name))
    onnx.save(proto, path)
    return {tensor.name for tensor in proto.graph.initializer}


def train(case: Case, model: nn.Module, data: tuple[Tensor, ...], dtype: torch.dtype) -> tuple[list, State]:
    """Trains a copy on the samples in file order. Returns each step's loss and the final state."""
    model = copy.deepcopy(model).to(dtype).train()
    settings = dict(case.optimizer)
    kind = {"adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}[settings.pop("name")]
    optimizer = kind(model.parameters(), **settings)
    columns = [(t.to(dtype) if t.is_floating_point() else t).split(BATCH) for t in data]
    batches, losses = list(zip(*columns, strict=True)), []
    for step in range(STEPS):
        *inputs, target = batches[step % len(batches)]
        output = model(*inputs)
        if case.loss["name"] == "mse":
            loss = F.mse_loss(output, target)
        else:
            loss = F.cross_entropy(output.movedim(case.loss.get("class_axis", -1), 1), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, model.state_dict()


def write_job(case: Case, data: tuple[Tensor, ...], model: dict[str, Any], folder: Path) -> None:
    for name, tensor in zip((*case.inputs, "target"), data, strict=True):
        np.save(folder / f"{name}.npy", tensor.numpy())
    inputs = {name: f"{name}.npy" for name in case.inputs}
    job = {
        "model": {"file": "model.onnx"} | model,
        "data": {"inputs": inputs, "target": "target.npy", "shuffle": False},
        "loss": case.loss,
        "optimizer": case.optimizer,
        "train": {"steps": STEPS, "batch": BATCH},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(job, sort_keys=False, default_flow_style=None))


def write_case(case: Case, exporter: str, folder: Path) -> float:
    """Returns the share of check.py's tolerance that PyTorch uses in float32. Above 1, the case is unfair."""
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model, data = case.model(), case.samples(COUNT)
    start = model.state_dict()
    export(case, exporter, model, tuple(t[:2] for t in data[:-1]), folder / "model.onnx")
    names = tidy(folder / "model.onnx", start)
    keys: dict[str, Any] = {"batch_norm": "train"} if is_exported_in_eval_mode(exporter, model) else {}
    frozen = [name for name, weight in model.named_parameters() if not weight.requires_grad]
    write_job(case, data, keys | ({"frozen": frozen} if frozen else {}), folder)
    losses, state = train(case, model, data, torch.float64)
    kept = [name for name in state if name in names and state[name].is_floating_point()]
    save_file(
        {name: state[name].float().contiguous().numpy() for name in kept}, folder / "expected.safetensors"
    )
    moved = {name: (state[name] - start[name]).norm().item() for name in kept}
    (folder / "expected.json").write_text(json.dumps({"loss": losses, "moved": moved}, indent=1) + "\n")

    rough_losses, rough = train(case, model, data, torch.float32)
    shares = [abs(got - want) / (1e-4 * abs(want)) for got, want in zip(rough_losses, losses, strict=True)]
    for name in kept:
        tolerance = 1e-2 * moved[name] + 2e-6 * (1 + state[name].norm().item())
        shares.append((rough[name] - state[name]).norm().item() / tolerance)
    return max(math.inf if math.isnan(share) else share for share in shares)
