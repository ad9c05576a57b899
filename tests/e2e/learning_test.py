"""Losses, parameter groups and frozen parameters against numpy, under each kind of plan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import stand_in
import tiny
import yaml
from harness import CASES, GPT, SMALL_GPT, Arrays, Run, attempt, swingle, train
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node
ADAMW = {"name": "adamw", "lr": 0.05, "weight_decay": 0.2, "eps": 1e-2, "clip_norm": 0.3}
CLASS_WEIGHTS = [0.5, 3.0, 1.25]
MICRO = "parallel.micro_batches=3"
PIPELINE = ("parallel.strategy=pipeline", "parallel.ranks=[0,1,1]", "parallel.cuts=[/second/Gemm]")
PLANS: dict[str, Callable[..., Run]] = {
    "alone": train,
    "uneven_pieces": lambda *run: train(*run, "parallel.shares=[5,0,2]", MICRO, ranks=3),
    "pipeline": lambda *run: train(*run, *PIPELINE, MICRO, ranks=3),
    "gpu": stand_in.train,
}


def with_outputs(path: Path, nodes: Sequence[onnx.NodeProto], outputs: list[onnx.ValueInfoProto]) -> None:
    """Appends nodes to a saved model, and puts outputs before its own."""
    model = onnx.load(str(path))
    model.graph.node.extend(nodes)
    outputs = [*outputs, *model.graph.output]
    del model.graph.output[:]
    model.graph.output.extend(outputs)
    onnx.save(model, str(path))


class Probabilities(tiny.Network):
    def __call__(self, weights: Arrays, x: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-super().__call__(weights, x)))

    def save(self, path: Path) -> None:
        super().save(path)
        p = helper.make_tensor_value_info("p", TensorProto.FLOAT, ["batch", *self.output])
        with_outputs(path, [node("Sigmoid", ["y"], ["p"])], [p])


def sparse_labels(*shape: int) -> np.ndarray:
    """Samples ignore unequal numbers of labels, so a mean of the pieces' means is wrong."""
    labels = tiny.labels(*shape)
    labels[np.random.default_rng(5).random(labels.shape) < 0.4] = tiny.IGNORED
    return labels


def reals(*shape: int) -> np.ndarray:
    return np.random.default_rng(6).random((tiny.SAMPLES, *shape)).astype(np.float32)


def classifying(**keys: object) -> tiny.Job:
    loss = {"name": "cross_entropy", "class_axis": 1} | keys
    return tiny.Job(tiny.Network(output=(3, 2)), target=sparse_labels(2), loss=loss, optimizer=ADAMW)


LOSSES = {
    "l1": tiny.Job(target=reals(3), loss={"name": "l1"}),
    "huber": tiny.Job(target=reals(3), loss={"name": "huber", "delta": 0.6}),
    "probabilities": tiny.Job(Probabilities(), target=reals(3), loss={"name": "binary_cross_entropy"}),
    "logits": tiny.Job(
        target=(reals(3) > 0.5).astype(np.int64),
        loss={"name": "binary_cross_entropy_with_logits", "pos_weight": CLASS_WEIGHTS},
    ),
    "one_logit": tiny.Job(
        tiny.Network(output=()),
        target=reals(),
        loss={"name": "binary_cross_entropy_with_logits", "pos_weight": 2.5},
    ),
    "class_weights": classifying(weight=CLASS_WEIGHTS),
    "smoothing": classifying(label_smoothing=0.2),
    "weights_and_smoothing": classifying(weight=CLASS_WEIGHTS, label_smoothing=0.2),
}


def metric_of(job: tiny.Job, output: np.ndarray) -> dict[str, float]:
    name = job.loss["name"]
    if name == "cross_entropy":
        hits = (output.argmax(1) == job.target)[job.target != tiny.IGNORED]
        return {"eval_accuracy": hits.mean()}
    if name.startswith("binary"):
        return {"eval_accuracy": np.mean((output > (0 if "logits" in name else 0.5)) == (job.target > 0.5))}
    return {"eval_rmse": np.sqrt(np.mean((output - job.target) ** 2))}


def evaluation_of(run: Run) -> dict[str, float]:
    return {key: value for key, value in run.metrics[-1].items() if key.startswith("eval_")}


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("name", LOSSES)
def test_loss(tmp_path: Path, name: str, plan: str) -> None:
    job = LOSSES[name]
    evaluation = f"data.eval={{inputs: {{x: {tmp_path}/x.npy}}, target: {tmp_path}/target.npy}}"
    run = PLANS[plan](job.save(tmp_path), tmp_path / "run", evaluation)
    losses, weights = job.reference()
    run.assert_gives(losses, weights)
    expected = {"eval_loss": job.objective(weights, job.x, job.target)}
    assert evaluation_of(run) == pytest.approx(expected | metric_of(job, job.network(weights, job.x)), 1e-4)


def saturated(tmp_path: Path, network: tiny.Network, loss: str, targets: list[int]) -> Run:
    """One step on the logits 200, -200 and 0, whose gradient is then the bias's change."""
    network.extras = {"second": np.zeros((tiny.HIDDEN, 3)), "bias": np.array([200, -200, 0])}
    target, optimizer = np.tile(targets, (tiny.SAMPLES, 1)), {"name": "sgd", "lr": 3}
    job = tiny.Job(network, target=target, loss={"name": loss}, optimizer=optimizer, steps=1)
    return train(job.save(tmp_path), tmp_path / "run")


def test_sure_and_wrong_logits(tmp_path: Path) -> None:
    run = saturated(tmp_path, tiny.Network(), "BCEWithLogitsLoss", [0, 1, 1])
    assert run.losses == pytest.approx([(400 + np.log(2)) / 3])
    assert run.weights["bias"] == pytest.approx([199, -199, 0.5])


def test_probabilities_of_0_and_1_have_pytorchs_bounded_loss(tmp_path: Path) -> None:
    run = saturated(tmp_path, Probabilities(), "bce", [0, 0, 1])
    assert run.losses == pytest.approx([(100 + np.log(2)) / 3])
    assert run.weights["bias"] == pytest.approx([200, -200, 0.5])


@dataclass
class OwnLoss(tiny.Job):
    """The nodes make "loss" from "y", the input "labels" and the weights."""

    nodes: Sequence[onnx.NodeProto] = ()
    formula: Callable[[Arrays, np.ndarray, np.ndarray], float] = lambda weights, y, labels: 0
    loss: tiny.Settings = field(default_factory=lambda: {"name": "model"})

    def objective(self, weights: Arrays, x: np.ndarray, target: np.ndarray) -> float:
        return float(self.formula(weights, self.network(weights, x), target))

    def save(self, folder: Path) -> Path:
        path = super().save(folder)
        loss = helper.make_tensor_value_info("loss", TensorProto.FLOAT, None)
        with_outputs(folder / "model.onnx", self.nodes, [loss])
        model = onnx.load(str(folder / "model.onnx"))
        kind = TensorProto.INT64 if self.target.dtype == np.int64 else TensorProto.FLOAT
        shape = ["batch", *self.target.shape[1:]]
        model.graph.input.append(helper.make_tensor_value_info("labels", kind, shape))
        onnx.save(model, str(folder / "model.onnx"))
        job = yaml.safe_load(path.read_text())
        job["data"]["inputs"]["labels"] = job["data"].pop("target")
        job["data"]["eval"] = {"inputs": dict(job["data"]["inputs"])}
        path.write_text(yaml.safe_dump(job))
        return path


def constant(name: str, value: object, dtype: type = np.float32) -> onnx.NodeProto:
    return node("Constant", [], [name], value=numpy_helper.from_array(np.array(value, dtype)))


SQUARES = [node("Sub", ["y", "labels"], ["error"]), node("Mul", ["error", "error"], ["squares"])]
OWN_LOSSES = {
    "per_sample": OwnLoss(
        target=reals(3),
        nodes=[*SQUARES, node("ReduceMax", ["squares"], ["loss"], axes=[1], keepdims=0)],
        formula=lambda _, y, labels: ((y - labels) ** 2).max(1).mean(),
    ),
    "sum": OwnLoss(
        target=reals(3),
        optimizer=ADAMW,
        nodes=[*SQUARES, node("ReduceSum", ["squares"], ["loss"], keepdims=0)],
        formula=lambda _, y, labels: ((y - labels) ** 2).sum(),
    ),
    "flattened_tokens": OwnLoss(
        tiny.Network(output=(2, 3)),
        target=sparse_labels(2),
        nodes=[
            constant("rows", [-1, 3], np.int64),
            constant("line", [-1], np.int64),
            constant("classes", CLASS_WEIGHTS),
            node("Reshape", ["y", "rows"], ["logits"]),
            node("Reshape", ["labels", "line"], ["tokens"]),
            node("SoftmaxCrossEntropyLoss", ["logits", "tokens", "classes"], ["loss"], ignore_index=-100),
        ],
        formula=lambda _, y, labels: tiny.cross_entropy(y, labels, {"weight": CLASS_WEIGHTS}),
    ),
    "two_denominators_and_a_penalty": OwnLoss(
        target=reals(3),
        nodes=[
            *SQUARES,
            constant("one", 1),
            node("Round", ["labels"], ["mask"]),
            node("Mul", ["squares", "mask"], ["masked"]),
            node("ReduceSum", ["masked"], ["kept"], keepdims=0),
            node("ReduceSum", ["mask"], ["count"], keepdims=0),
            node("Max", ["count", "one"], ["at_least_one"]),
            node("Div", ["kept", "at_least_one"], ["masked_mean"]),
            node("ReduceMean", ["y"], ["columns"], axes=[0], keepdims=0),
            node("Mul", ["columns", "bias"], ["weighted"]),
            node("ReduceSum", ["weighted"], ["drift"], keepdims=0),
            node("ReduceMean", ["labels"], ["level"], keepdims=0),
            node("Div", ["drift", "level"], ["relative"]),
            node("ReduceL2", ["first"], ["penalty"], keepdims=0),
            node("Sum", ["masked_mean", "relative", "penalty"], ["loss"]),
        ],
        formula=lambda weights, y, labels: (
            ((y - labels) ** 2)[labels > 0.5].mean()
            + y.mean(0) @ weights["bias"] / labels.mean()
            + np.linalg.norm(weights["first"])
        ),
    ),
}


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("name", OWN_LOSSES)
def test_own_loss(tmp_path: Path, name: str, plan: str) -> None:
    job = OWN_LOSSES[name]
    run = PLANS[plan](job.save(tmp_path), tmp_path / "run")
    losses, weights = job.reference()
    run.assert_gives(losses, weights)
    batches = [slice(start, start + job.batch) for start in range(0, tiny.SAMPLES, job.batch)]
    total = sum(len(job.x[rows]) * job.objective(weights, job.x[rows], job.target[rows]) for rows in batches)
    assert evaluation_of(run) == pytest.approx({"eval_loss": total / tiny.SAMPLES}, 1e-4)


def test_own_loss_on_a_last_batch_of_one(tmp_path: Path) -> None:
    job = replace(OWN_LOSSES["two_denominators_and_a_penalty"], batch=17, steps=3)
    train(job.save(tmp_path), tmp_path / "run", ranks=2).assert_gives(*job.reference())


def test_a_loss_that_is_no_sum_keeps_its_batch_whole(tmp_path: Path) -> None:
    mean = node("ReduceMean", ["squares"], ["mean"], "/rms/ReduceMean", keepdims=0)
    job = OwnLoss(
        target=reals(3),
        nodes=[*SQUARES, mean, node("Sqrt", ["mean"], ["loss"])],
        formula=lambda _, y, labels: np.sqrt(np.mean((y - labels) ** 2)),
    )
    path = job.save(tmp_path)
    attempt(path, tmp_path / "split", ranks=2).result.assert_failed(2, "/rms/ReduceMean", "mixes samples")
    train(path, tmp_path / "run", "parallel.strategy=auto", ranks=2).assert_gives(*job.reference())


def test_the_labels_of_a_models_likelihood_are_checked(tmp_path: Path) -> None:
    likelihood = node("NegativeLogLikelihoodLoss", ["logs", "labels"], ["loss"], ignore_index=-100)
    job = OwnLoss(
        target=sparse_labels(),
        nodes=[node("LogSoftmax", ["y"], ["logs"]), likelihood],
        formula=lambda _, y, labels: tiny.cross_entropy(y, labels, {}),
    )
    train(job.save(tmp_path), tmp_path / "run", ranks=2).assert_gives(*job.reference())
    job.target[5] = 3
    attempt(job.save(tmp_path), tmp_path / "bad").result.assert_failed(2, "sample 5 has the label 3")


def test_a_loss_of_the_weights_alone_is_refused(tmp_path: Path) -> None:
    job = OwnLoss(nodes=[node("ReduceL2", ["first"], ["loss"], keepdims=0)])
    attempt(job.save(tmp_path), tmp_path / "run").result.assert_failed(2, "'loss' is no sum or mean")


def test_the_output_is_chosen_by_name(tmp_path: Path) -> None:
    path = tiny.Job(Probabilities()).save(tmp_path)
    train(path, tmp_path / "run", "loss.output=y").assert_gives(*tiny.Job().reference())


GROUPS = [{"params": ["bias"], "weight_decay": 0}, {"params": ["b*", "first"], "lr": 0.02}]
COSINE = {"schedule": "cosine", "warmup_steps": 2, "min_lr": 0.01}
GROUPED_PLANS = PLANS | {
    "sharded": lambda *run: train(*run, "parallel.shard_optimizer=true", ranks=2),
    "whole": lambda *run: train(*run, "parallel.shard_optimizer=false", ranks=2),
    "host": lambda *run: stand_in.train(*run, "parallel.host_update=true"),
}


@pytest.mark.parametrize("plan", GROUPED_PLANS)
def test_groups(tmp_path: Path, plan: str) -> None:
    job = tiny.Job(optimizer=ADAMW | COSINE | {"groups": GROUPS})
    GROUPED_PLANS[plan](job.save(tmp_path), tmp_path / "run").assert_gives(*job.reference())


def test_groups_under_sgd_and_from_the_resolved_job(tmp_path: Path) -> None:
    groups = [{"params": ["second"], "lr": 0}, {"params": ["first"], "weight_decay": 0.5}]
    job = tiny.Job(optimizer={"name": "sgd", "lr": 0.1, "momentum": 0.9, "groups": groups})
    train(job.save(tmp_path), tmp_path / "run", ranks=3).assert_gives(*job.reference())
    train(tmp_path / "run" / "job.yaml", tmp_path / "again").assert_gives(*job.reference())


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_group_of_every_layers_vectors_costs_few_launches(tmp_path: Path, ranks: int | None) -> None:
    """The group's decay is too small to count, so it changes only where its parameters lie."""
    deep = (
        *SMALL_GPT,
        "model.builtin.depth=4",
        "optimizer={name: adamw, lr: 0.01, eps: 1e-2, weight_decay: 0}",
    )
    groups = "optimizer.groups=[{params: ['*.bias', '*norm*'], weight_decay: 1e-30}]"
    plain = train(GPT, tmp_path / "plain", *deep, ranks=ranks)
    grouped = train(GPT, tmp_path / "grouped", *deep, groups, ranks=ranks)
    grouped.assert_gives(plain.losses, plain.weights)
    assert grouped.json("summary.json")["kernels"] <= plain.json("summary.json")["kernels"] + 1


@pytest.mark.parametrize("plan", [*PLANS, "host"])
@pytest.mark.parametrize("frozen", [("first",), ("second", "bias")])
def test_frozen(tmp_path: Path, frozen: tuple[str, ...], plan: str) -> None:
    job = tiny.Job(optimizer=ADAMW, frozen=frozen)
    run = GROUPED_PLANS[plan](job.save(tmp_path), tmp_path / "run")
    run.assert_gives(*job.reference())
    assert all(np.array_equal(run.weights[name], job.network.start()[name]) for name in frozen)


def test_a_frozen_batch_norm_still_moves_its_statistics(tmp_path: Path) -> None:
    def move(weights: Arrays, h: np.ndarray) -> None:
        for name, value in zip(tiny.STATISTICS, (h.mean(0), h.var(0, ddof=1)), strict=True):
            weights[name] += 0.1 * (value - weights[name])

    network = tiny.batch_normed(lambda weights, h: tiny.normalise(weights, h, h.mean(0), h.var(0)))
    job = tiny.Job(network, after_step=move, frozen=("first", "scale", "shift"))
    train(job.save(tmp_path), tmp_path / "run", ranks=2).assert_gives(*job.reference())


def test_a_frozen_part_costs_no_gradient_or_state(tmp_path: Path) -> None:
    job = CASES / "llama" / "job.yaml"
    whole = train(job, tmp_path / "whole", "train.steps=1")
    head = train(job, tmp_path / "head", "train.steps=1", "model.frozen=[token.*, blocks.*]")
    frozen = sum(
        values.nbytes for name, values in whole.weights.items() if name.startswith(("token", "blocks"))
    )
    assert head.weights.keys() == whole.weights.keys()
    assert head.json("summary.json")["kernels"] < whole.json("summary.json")["kernels"] / 2
    assert head.of_ranks("activation_bytes")[0] < whole.of_ranks("activation_bytes")[0] / 2
    assert head.of_ranks("planned_bytes")[0] < whole.of_ranks("planned_bytes")[0] - 3 * frozen


@pytest.mark.parametrize(
    ("override", "texts"),
    [
        ("model.frozen=[frist]", ["model.frozen", "'frist' matches no parameter", "did you mean 'first'?"]),
        ("model.frozen='*'", ["freezes every parameter"]),
        ("model.frozen={a: 1}", ["expected a list of names or globs"]),
        ("optimizer.groups=[{params: bais}]", ["optimizer.groups", "did you mean 'bias'?"]),
        ("optimizer.groups=[{params: '*'}, {params: bias}]", ["list this group before them"]),
        ("optimizer.groups=[{params: bias, rate: 1}]", ["unknown key 'optimizer.groups.rate'"]),
        ("optimizer.groups=[{lr: 1}]", ["a group has no params"]),
        ("optimizer.groups=[{params: bias, lr: -1}]", ["optimizer.groups.lr", "at least 0"]),
        ("optimizer={schedule: cosine, min_lr: 1e-4, groups: [{params: bias, lr: 0}]}", ["min_lr"]),
        ("loss.class_weights=[1, 2]", ["found 2 weights", "3 classes"]),
        ("loss.weight=[0, 0, 0]", ["no weight above 0"]),
        ("loss.weight=[1, -1, 1]", ["from 0 to"]),
        ("loss.delta=1", ["applies only to the loss huber"]),
        ("loss.output=logits", ["no output 'logits', only 'y'"]),
        ("loss=hubre", ["did you mean huber?"]),
        ("loss=bce", ["takes probabilities", "binary_cross_entropy_with_logits"]),
        ("loss=model", ["data.target applies only", "loss: model"]),
    ],
)
def test_refusal(tmp_path: Path, override: str, texts: list[str]) -> None:
    swingle("plan", tiny.Job().save(tmp_path), override).assert_failed(2, *texts)


def test_predictions_are_not_taken_for_a_loss(tmp_path: Path) -> None:
    result = swingle("plan", tiny.Job().save(tmp_path), "loss=model", "data.target=null")
    result.assert_failed(2, "output 'y'", "expected a loss")
