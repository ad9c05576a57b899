"""The ONNX file that a run leaves."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import tiny
from harness import CASES, Arrays, Run, read_tensors, swingle, train, write_tensors
from onnx import TensorProto, helper, numpy_helper

STILL = ("optimizer={name: sgd, lr: 0}", "train.steps=1")


def checked(run: Run, name: str = "trained.onnx") -> onnx.ModelProto:
    model = onnx.load(str(run.folder / name))
    onnx.checker.check_model(model, full_check=True)
    return model


def initializers_of(model: onnx.ModelProto) -> Arrays:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def predictions(model: Path, x: np.ndarray) -> np.ndarray:
    inputs, outputs = model.with_name("in.safetensors"), model.with_name("out.safetensors")
    write_tensors(inputs, {"x": x})
    swingle("run", model, "--inputs", inputs, "--outputs", outputs).assert_done()
    return read_tensors(outputs)["y"]


@pytest.mark.parametrize("case", ["hf_bert", "gpt_script"])
def test_only_the_weights_change(tmp_path: Path, case: str) -> None:
    """This onnx keeps the fields that it does not know, such as a node's metadata, and compares them."""
    run = train(CASES / case / "job.yaml", tmp_path, "parallel.strategy=pipeline", ranks=2)
    expected = onnx.load(str(CASES / case / "model.onnx"))
    found, weights = onnx.load(str(tmp_path / "trained.onnx")), run.weights
    assert {name: initializers_of(found)[name].tobytes() for name in weights} == {
        name: values.tobytes() for name, values in weights.items()
    }
    for model in (expected, found):
        for tensor in model.graph.initializer:
            tensor.ClearField("data_location")
            if tensor.name in weights:
                tensor.ClearField("raw_data")
    assert found.SerializeToString() == expected.SerializeToString()


def test_batch_norm_leaves_training_mode(tmp_path: Path) -> None:
    job = tiny.Job(tiny.batch_normed())
    run = train(job.save(tmp_path), tmp_path / "run")
    (norm,) = [node for node in checked(run).graph.node if node.op_type == "BatchNormalization"]
    assert (norm.output, list(norm.attribute)) == (["m"], [])
    assert not np.allclose(run.weights["running_mean"], job.network.start()["running_mean"])
    found = predictions(run.folder / "trained.onnx", job.x)
    np.testing.assert_allclose(found, job.network(run.weights, job.x), atol=1e-5)


def test_dropout_leaves_training_mode(tmp_path: Path) -> None:
    job = tiny.Job(tiny.Network(helper.make_node("Dropout", ["h", "ratio", "training"], ["m"])))
    path, model = job.save(tmp_path), onnx.load(str(tmp_path / "model.onnx"))
    for name, value in {"ratio": np.float32(0.5), "training": True}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.array(value), name))
    onnx.save(model, str(tmp_path / "model.onnx"))
    nodes = checked(train(path, tmp_path / "run")).graph.node
    assert [node.input for node in nodes if node.op_type == "Dropout"] == [["h", "ratio"]]


def test_external_data_and_typed_fields(tmp_path: Path) -> None:
    """The constants' data is external too, and one weight is doubles in a typed field."""
    job = tiny.Job()
    path, model = job.save(tmp_path), onnx.load(str(tmp_path / "model.onnx"))
    start = job.network.start()["first"]
    model.graph.initializer[0].CopyFrom(
        helper.make_tensor("first", TensorProto.DOUBLE, start.shape, start.ravel())
    )
    model.graph.node[0].input[1] = "narrow"
    model.graph.node.insert(0, helper.make_node("Cast", ["first"], ["narrow"], to=TensorProto.FLOAT))
    external = {"location": "tensors", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, str(tmp_path / "model.onnx"), save_as_external_data=True, **external)
    run = train(path, tmp_path / "run")
    (tmp_path / "tensors").unlink()
    found = initializers_of(checked(run))
    assert found["first"].dtype == np.float64
    assert all(np.array_equal(found[name], values) for name, values in run.weights.items())


def test_it_trains_on_in_its_own_folder_and_stays(tmp_path: Path) -> None:
    job, model = tiny.Job(steps=3).save(tmp_path), tmp_path / "run" / "trained.onnx"
    train(job, tmp_path / "run")
    before = model.read_bytes()
    run = train(job, tmp_path / "run", f"model.file={model}")
    losses, weights = tiny.Job(steps=6).reference()
    run.assert_gives(losses[3:], weights)
    assert model.read_bytes() == before
    assert np.array_equal(initializers_of(checked(run, "trained.2.onnx"))["bias"], run.weights["bias"])


def test_it_can_be_left_out(tmp_path: Path) -> None:
    run = train(tiny.Job().save(tmp_path), tmp_path / "run", "output.onnx=false")
    assert not list(run.folder.glob("*.onnx*"))


@pytest.mark.parametrize(
    "builtin",
    [
        "{name: mlp, widths: [5, 8, 3], activation: gelu, dropout: 0.5}",
        "{name: gpt, vocab: 23, length: 5, width: 12, heads: 2, depth: 1, dropout: 0.5}",
        "{name: llama, vocab: 23, length: 5, width: 12, heads: 2, hidden: 7, depth: 1}",
    ],
)
def test_a_built_in_model(tmp_path: Path, builtin: str) -> None:
    """Its file, as the next job's model on two ranks, starts from the loss that the run ended with."""
    job = (
        tiny.Job(batch=tiny.SAMPLES)
        if "mlp" in builtin
        else tiny.Job(x=tiny.labels(5), target=tiny.labels(5)[::-1], batch=tiny.SAMPLES)
    )
    path = job.save(tmp_path)
    evaluation = f"data.eval={{inputs: {{x: {tmp_path}/x.npy}}, target: {tmp_path}/target.npy}}"
    first = train(path, tmp_path / "first", f"model.builtin={builtin}", evaluation)
    assert initializers_of(checked(first)).keys() == first.weights.keys()
    second = train(path, tmp_path / "second", f"model.file={first.folder}/trained.onnx", *STILL, ranks=2)
    assert second.losses == pytest.approx([first.metrics[-1]["eval_loss"]], 1e-5)
    assert second.weights.keys() == first.weights.keys()
