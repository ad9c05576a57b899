"""Models of a few dozen parameters, each as ONNX and as numpy, and a float64 trainer for them.

The trainer takes gradients by central differences, so it shares no rule with Swingle.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import yaml
from harness import Arrays
from onnx import TensorProto, helper, numpy_helper

SAMPLES, FEATURES, HIDDEN, IGNORED = 18, 5, 4, -100
STATISTICS = ("running_mean", "running_var")
Settings = dict[str, Any]


def save_model(
    path: Path,
    nodes: list[onnx.NodeProto],
    inputs: list[onnx.ValueInfoProto],
    outputs: list[onnx.ValueInfoProto],
    weights: Arrays,
) -> None:
    initializers = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "tiny", inputs, outputs, initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), str(path))


@dataclass
class Network:
    """y = middle(x @ first) @ second + bias, where the middle is one ONNX op."""

    middle: onnx.NodeProto = field(default_factory=lambda: helper.make_node("Tanh", ["h"], ["m"]))
    function: Callable[[Arrays, np.ndarray], np.ndarray] = lambda weights, h: np.tanh(h)
    output: tuple[int, ...] = (3,)
    extras: Arrays = field(default_factory=dict)

    def start(self) -> Arrays:
        random, size = np.random.default_rng(1), math.prod(self.output)
        shapes = {"first": (FEATURES, HIDDEN), "second": (HIDDEN, size), "bias": (size,)}
        weights = {name: random.normal(0, 0.5, shape) for name, shape in shapes.items()} | self.extras
        return {name: values.astype(np.float32) for name, values in weights.items()}

    def __call__(self, weights: Arrays, x: np.ndarray) -> np.ndarray:
        middle = self.function(weights, x @ weights["first"])
        return (middle @ weights["second"] + weights["bias"]).reshape(len(x), *self.output)

    def save(self, path: Path) -> None:
        shape = numpy_helper.from_array(np.array([-1, *self.output]))
        nodes = [
            helper.make_node("MatMul", ["x", "first"], ["h"], "/first/MatMul"),
            self.middle,
            helper.make_node("Gemm", ["m", "second", "bias"], ["flat"], "/second/Gemm"),
            helper.make_node("Constant", [], ["shape"], value=shape),
            helper.make_node("Reshape", ["flat", "shape"], ["y"]),
        ]
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", FEATURES])
        y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", *self.output])
        save_model(path, nodes, [x], [y], self.start())


def softmax(x: np.ndarray, axis: int) -> np.ndarray:
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def mixer(name: str = "/mix/Softmax") -> Network:
    return Network(helper.make_node("Softmax", ["h"], ["m"], name, axis=0), lambda _, h: softmax(h, 0))


def normalise(weights: Arrays, h: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return (h - mean) / np.sqrt(variance + 1e-5) * weights["scale"] + weights["shift"]


def by_running_statistics(weights: Arrays, h: np.ndarray) -> np.ndarray:
    return normalise(weights, h, weights["running_mean"], weights["running_var"])


def batch_normed(function: Callable[[Arrays, np.ndarray], np.ndarray] = by_running_statistics) -> Network:
    """Exported in training mode, with PyTorch's momentum of 0.1. `function` is what numpy computes."""
    names = ["scale", "shift", *STATISTICS]
    outputs = ["m", "new_mean", "new_var"]
    node = helper.make_node("BatchNormalization", ["h", *names], outputs, "/norm", training_mode=1)
    values = np.random.default_rng(2).uniform(0.5, 1.5, (len(names), HIDDEN))
    return Network(node, function, extras=dict(zip(names, values, strict=True)))


def features() -> np.ndarray:
    return np.random.default_rng(3).normal(size=(SAMPLES, FEATURES)).astype(np.float32)


def labels(*shape: int) -> np.ndarray:
    return np.random.default_rng(4).integers(3, size=(SAMPLES, *shape))


def cross_entropy(output: np.ndarray, target: np.ndarray, loss: Settings) -> float:
    axis, smoothing = loss.get("class_axis", -1), loss.get("label_smoothing", 0)
    valid, classes = target != loss.get("ignore_index", IGNORED), output.shape[axis]
    weight = np.array(loss.get("weight", [1] * classes))
    surprises = -np.log(np.moveaxis(softmax(output, axis), axis, -1)[valid])
    shares = (1 - smoothing) * np.eye(classes)[target[valid]] + smoothing / classes
    return float((shares * weight * surprises).sum() / (weight[target[valid]].sum() or 1))


def loss_of(output: np.ndarray, target: np.ndarray, loss: Settings) -> float:
    name = loss["name"]
    if name == "cross_entropy":
        return cross_entropy(output, target, loss)
    target = target.reshape(output.shape).astype(np.float64)
    if name.startswith("binary_cross_entropy"):
        chances = 1 / (1 + np.exp(-output)) if name.endswith("logits") else output
        positive = np.array(loss.get("pos_weight", 1)) * target
        return float(-np.mean(positive * np.log(chances) + (1 - target) * np.log1p(-chances)))
    size, delta = np.abs(output - target), loss.get("delta", 1)
    huber = np.where(size < delta, size**2 / 2, delta * (size - delta / 2))
    return float(np.mean({"mse": size**2, "l1": size, "huber": huber}[name]))


def gradient_of(function: Callable[[], float], values: np.ndarray) -> np.ndarray:
    gradient, step = np.zeros_like(values), 1e-6
    for index in np.ndindex(values.shape):
        middle = values[index]
        values[index] = middle + step
        above = function()
        values[index] = middle - step
        gradient[index] = (above - function()) / (2 * step)
        values[index] = middle
    return gradient


def learning_rate(optimizer: Settings, step: int, steps: int) -> float:
    peak, low, warmup = optimizer["lr"], optimizer.get("min_lr", 0), optimizer.get("warmup_steps", 0)
    if step <= warmup:
        return peak * step / warmup
    if optimizer.get("schedule") != "cosine":
        return peak
    return low + (peak - low) * math.cos(math.pi / 2 * (step - warmup - 1) / (steps - warmup)) ** 2


def sgd(optimizer: Settings, state: Arrays, step: int, gradient: np.ndarray) -> np.ndarray:
    momentum, taken = optimizer.get("momentum", 0), 1 - optimizer.get("dampening", 0)
    state["velocity"] = gradient if step == 1 else momentum * state["velocity"] + taken * gradient
    return gradient + momentum * state["velocity"] if optimizer.get("nesterov") else state["velocity"]


def adam(optimizer: Settings, state: Arrays, step: int, gradient: np.ndarray) -> np.ndarray:
    first, second = optimizer.get("betas", (0.9, 0.999))
    state["mean"] = first * state.get("mean", 0) + (1 - first) * gradient
    state["power"] = second * state.get("power", 0) + (1 - second) * gradient**2
    root = np.sqrt(state["power"] / (1 - second**step))
    return state["mean"] / (1 - first**step) / (root + optimizer.get("eps", 1e-8))


@dataclass
class Job:
    network: Network = field(default_factory=Network)
    x: np.ndarray = field(default_factory=features)
    target: np.ndarray = field(default_factory=labels)
    loss: Settings = field(default_factory=lambda: {"name": "cross_entropy"})
    optimizer: Settings = field(default_factory=lambda: {"name": "sgd", "lr": 0.1})
    steps: int = 5
    batch: int = 7  # an epoch's last has 4 samples
    after_step: Callable[[Arrays, np.ndarray], None] | None = None  # given the batch's x @ first
    frozen: tuple[str, ...] = ()  # names

    def save(self, folder: Path) -> Path:
        self.network.save(folder / "model.onnx")
        np.save(folder / "x.npy", self.x)
        np.save(folder / "target.npy", self.target)
        job = {
            "model": {"file": "model.onnx"} | ({"frozen": list(self.frozen)} if self.frozen else {}),
            "data": {"inputs": {"x": "x.npy"}, "target": "target.npy", "shuffle": False},
            "loss": self.loss,
            "optimizer": self.optimizer,
            "train": {"steps": self.steps, "batch": self.batch},
        }
        (folder / "job.yaml").write_text(yaml.safe_dump(job, sort_keys=False, default_flow_style=None))
        return folder / "job.yaml"

    def reference(self) -> tuple[list[float], Arrays]:
        """Each step's loss, and the final weights."""
        weights = {name: values.astype(np.float64) for name, values in self.network.start().items()}
        fixed = (*STATISTICS, "unused", *self.frozen)
        states: dict[str, Arrays] = {name: {} for name in weights if name not in fixed}
        return [self.take_step(step, weights, states) for step in range(1, self.steps + 1)], weights

    def objective(self, weights: Arrays, x: np.ndarray, target: np.ndarray) -> float:
        return loss_of(self.network(weights, x), target, self.loss)

    def optimizer_of(self, name: str) -> Settings:
        groups = self.optimizer.get("groups", [])
        own = [group for group in groups if any(fnmatchcase(name, glob) for glob in group["params"])]
        return self.optimizer | (own[0] if own else {})

    def take_step(self, step: int, weights: Arrays, states: dict[str, Arrays]) -> float:
        starts = range(0, len(self.x), self.batch)
        start = starts[(step - 1) % len(starts)]
        x, target = self.x[start : start + self.batch], self.target[start : start + self.batch]

        def objective() -> float:
            return self.objective(weights, x, target)

        loss, hidden = objective(), x @ weights["first"]
        self.update(step, weights, states, {name: gradient_of(objective, weights[name]) for name in states})
        if self.after_step:
            self.after_step(weights, hidden)
        return loss

    def update(self, step: int, weights: Arrays, states: dict[str, Arrays], gradients: Arrays) -> None:
        norm = math.sqrt(sum((gradient**2).sum() for gradient in gradients.values()))
        clip = min(1, self.optimizer.get("clip_norm", math.inf) / (norm + 1e-6))
        rule = sgd if self.optimizer["name"] == "sgd" else adam
        for name, gradient in gradients.items():
            optimizer = self.optimizer_of(name)
            rate = learning_rate(optimizer, step, self.steps)
            decay = optimizer.get("weight_decay", 0) * weights[name]
            if optimizer["name"] == "adamw":
                weights[name] -= rate * (rule(optimizer, states[name], step, clip * gradient) + decay)
            else:
                weights[name] -= rate * rule(optimizer, states[name], step, clip * gradient + decay)
