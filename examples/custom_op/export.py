"""Writes this folder's model and data, and what PyTorch learns from them in float64, as job.yaml does."""

import json
from pathlib import Path

import numpy as np
import onnx
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

HERE = Path(__file__).parent
STEPS, BATCH = 40, 13


class Snake(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.frequency = nn.Parameter(1 + torch.rand(channels))

    def forward(self, x: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            operands = (x, self.frequency)
            return torch.onnx.ops.symbolic(
                "example::Snake", operands, dtype=x.dtype, shape=x.shape, version=1
            )
        return x + torch.sin(self.frequency * x) ** 2 / self.frequency


def export(model: nn.Module, x: Tensor) -> None:
    program = torch.onnx.export(
        model, (x[:2],), input_names=["x"], dynamic_shapes=({0: "batch"},), optimize=False, verbose=False
    )
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # paths of source files
    onnx.save(proto, HERE / "model.onnx")


def train(model: nn.Module, x: Tensor, target: Tensor) -> None:
    start = {name: values.clone() for name, values in model.state_dict().items()}
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    batches = list(zip(x.split(BATCH), target.split(BATCH), strict=True))
    losses = []
    for step in range(STEPS):
        inputs, wanted = batches[step % len(batches)]
        loss = nn.functional.mse_loss(model(inputs), wanted)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    state = model.state_dict()
    moved = {name: (values - start[name]).norm().item() for name, values in state.items()}
    save_file({name: values.float() for name, values in state.items()}, HERE / "expected.safetensors")
    (HERE / "expected.json").write_text(json.dumps({"loss": losses, "moved": moved}, indent=1) + "\n")


def main() -> None:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 10), Snake(10), nn.Linear(10, 6), Snake(6), nn.Linear(6, 1))
    x = torch.randn(60, 2)
    target = torch.sin(2 * x[:, :1]) + x[:, 1:] / 2
    np.save(HERE / "x.npy", x.numpy())
    np.save(HERE / "target.npy", target.numpy())
    export(model, x)
    train(model.double(), x.double(), target.double())


if __name__ == "__main__":
    main()
