"""A lone rank updates large weights within the backward pass, to the answer of the separate update."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml
from checkpoints import RESUME
from harness import GPT, Run, attempt, train
from onnx import helper
from tiny import save_model

Shapes = dict[str, tuple[int, int]]

MLP = (
    "model.builtin={name: mlp, widths: [300, 601, 257, 5]}",
    "train={steps: 4, batch: 9}",
    "data.samples=23",
    "optimizer={name: adamw, lr: 1e-3, eps: 1e-4}",
)
LARGE_BYTES = 4 * (300 * 601 + 601 * 257)
SEPARATE = "fusion.opt_level=1"


def saved_bytes(run: Run, separate: Run) -> int:
    return separate.of_ranks("planned_bytes")[0] - run.of_ranks("planned_bytes")[0]


@pytest.mark.parametrize(
    "settings",
    [
        (),
        ("optimizer={name: sgd, lr: 0.1, momentum: 0.9, nesterov: true, weight_decay: 0.1}",),
        ("optimizer={name: sgd, lr: 0.1, warmup_steps: 2, groups: [{params: '*0*', lr: 0.01}]}",),
        ("model.frozen=['*bias']", "model.builtin.widths=[300, 601, 257]"),  # leaves nothing for later
        ("fusion.opt_level=3", "data.eval={fraction: 0.2, every: 1}"),
    ],
)
def test_it_changes_no_result_and_stores_no_gradient(tmp_path: Path, settings: tuple[str, ...]) -> None:
    early = train(GPT, tmp_path / "early", *MLP, *settings)
    separate = train(GPT, tmp_path / "separate", *MLP, *settings, SEPARATE)
    early.assert_gives(separate.losses, separate.weights)
    assert saved_bytes(early, separate) > 0.9 * LARGE_BYTES


@pytest.mark.parametrize("setting", ["optimizer.clip_norm=0.1", "parallel.micro_batches=2"])
def test_it_waits_where_the_gradient_is_not_final(tmp_path: Path, setting: str) -> None:
    run = train(GPT, tmp_path / "run", *MLP, setting)
    separate = train(GPT, tmp_path / "separate", *MLP, setting, SEPARATE)
    run.assert_gives(separate.losses, separate.weights)


def train_model(folder: Path, nodes: list[onnx.NodeProto], shapes: Shapes, *settings: str) -> Run:
    """From x to y, which are as wide as the first weight."""
    folder.mkdir()
    random, width = np.random.default_rng(0), next(iter(shapes.values()))[0]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width]) for name in "xy")
    weights = {name: random.normal(0, width**-0.5, s).astype(np.float32) for name, s in shapes.items()}
    save_model(folder / "model.onnx", nodes, [x], [y], weights)
    np.save(folder / "x.npy", random.normal(size=(8, width)).astype(np.float32))
    job = {
        "model": {"file": "model.onnx"},
        "data": {"inputs": {"x": "x.npy"}, "target": "x.npy"},
        "loss": {"name": "mse"},
        "optimizer": {"name": "sgd", "lr": 0.1},
        "train": {"steps": 2, "batch": 8},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(job))
    return train(folder / "job.yaml", folder / "run", *settings)


def test_a_run_of_narrow_layers_costs_it_no_copy_of_a_weight(tmp_path: Path) -> None:
    nodes = [helper.make_node("MatMul", [x, w], [y]) for x, w, y in ("xag", "gbh", "hcy")]
    shapes = dict.fromkeys("abc", (1024, 1024))
    joined = train_model(tmp_path / "joined", nodes, shapes)
    apart = train_model(
        tmp_path / "apart", nodes, shapes, "fusion.flags=--disable_pass=postprocess.depth_first"
    )
    assert saved_bytes(joined, apart) >= 0


def test_a_gradient_that_others_need_does_not_wait_for_its_weights_last_reader(tmp_path: Path) -> None:
    """y = x @ first @ w.detach() @ (w + a @ b)"""
    nodes = [
        helper.make_node("MatMul", ["x", "first"], ["g"]),
        helper.make_node("Identity", ["w"], ["fixed"], "node_detach"),
        helper.make_node("MatMul", ["g", "fixed"], ["h"]),
        helper.make_node("MatMul", ["a", "b"], ["change"]),
        helper.make_node("Add", ["w", "change"], ["changed"]),
        helper.make_node("MatMul", ["h", "changed"], ["y"]),
    ]
    shapes = {"first": (256, 256), "w": (256, 256), "a": (256, 4), "b": (4, 256)}
    separate = train_model(tmp_path / "separate", nodes, shapes, SEPARATE)
    train_model(tmp_path / "early", nodes, shapes).assert_gives(separate.losses, separate.weights)


def test_its_checkpoints_resume_on_other_ranks_and_back(tmp_path: Path) -> None:
    train(GPT, tmp_path / "run", *MLP, "train.steps=2")
    train(GPT, tmp_path / "run", *MLP, "train.steps=3", RESUME, ranks=2)
    unbroken = train(GPT, tmp_path / "unbroken", *MLP, SEPARATE)
    train(GPT, tmp_path / "run", *MLP, RESUME).assert_gives(unbroken.losses, unbroken.weights)


def test_a_gradient_that_only_it_sees_overflow_stops_the_run(tmp_path: Path) -> None:
    np.save(tmp_path / "x.npy", np.full((9, 300), 1e21, np.float32))
    np.save(tmp_path / "y.npy", np.arange(9))
    data = f"data={{inputs: {{x: {tmp_path}/x.npy}}, target: {tmp_path}/y.npy}}"
    run = attempt(GPT, tmp_path / "run", *MLP, "model.builtin.widths=[300, 601]", data)
    run.result.assert_failed(1, "gradient", "step 1")
    assert not (run.folder / "weights.safetensors").exists()
