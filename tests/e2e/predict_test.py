"""swingle predict against numpy, over the weights that a run left."""

import csv
import gzip
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import stand_in
import tables
import tiny
from custom_op_test import EXAMPLE, SQUASH, build, naming
from harness import GPT, Result, Run, command, files_in, read_tensors, started, swingle, train, write_tensors
from learning_test import OWN_LOSSES, Probabilities, classifying, reals
from onnx import TensorProto, helper

NEW = np.random.default_rng(7).normal(size=(15, tiny.FEATURES)).astype(np.float32)  # the last batch has one


def attempt(run: Run, inputs: Path, outputs: Path, *overrides: str, ranks: int | None = None) -> Result:
    words = ("predict", run.folder / "job.yaml", "--inputs", inputs, "--outputs", outputs)
    return swingle(*words, *overrides, ranks=ranks)


def predict(run: Run, inputs: Path, name: str, *overrides: str, ranks: int | None = None) -> Path:
    attempt(run, inputs, inputs.with_name(name), *overrides, ranks=ranks).assert_done()
    return inputs.with_name(name)


def saved(folder: Path, x: np.ndarray = NEW) -> Path:
    np.save(folder / "new.npy", x)
    return folder / "new.npy"


def table_in(path: Path) -> tuple[list[str], np.ndarray]:
    header, *rows = csv.reader(path.read_text().splitlines())
    return header, np.array(rows)


def assert_close(found: np.ndarray, wanted: np.ndarray) -> None:
    assert found.shape == wanted.shape
    np.testing.assert_allclose(found.astype(np.float64), wanted, rtol=1e-4, atol=1e-5)


@pytest.fixture(scope="module")
def plain(tmp_path_factory: pytest.TempPathFactory) -> Run:
    """With a batch norm, and with its training data gone."""
    folder = tmp_path_factory.mktemp("plain")
    job = tiny.Job(tiny.batch_normed()).save(folder)
    run = train(job, folder / "run", "data.shuffle=true", "data.drop_last=true", "data.eval.fraction=0.2")
    for name in ("x.npy", "target.npy"):
        (folder / name).unlink()
    return run


def test_arrays_and_shards(plain: Run, tmp_path: Path) -> None:
    wanted = tiny.batch_normed()(plain.weights, NEW)
    found = np.load(predict(plain, saved(tmp_path), "y.npy"))
    assert found.dtype == np.float32
    assert_close(found, wanted)
    write_tensors(tmp_path / "new.safetensors", {"other": NEW + 1, "x": NEW})
    assert_close(read_tensors(predict(plain, tmp_path / "new.safetensors", "y.safetensors"))["y"], wanted)
    for number, rows in enumerate(np.array_split(NEW, 11)):
        np.save(tmp_path / f"shard{number}.npy", np.asfortranarray(rows.astype(">f8")))
    assert_close(np.load(predict(plain, tmp_path / "shard*.npy", "y.npy", ranks=3)), wanted)
    assert_close(np.load(predict(plain, saved(tmp_path, NEW[:1]), "y.npy")), wanted[:1])


def test_on_a_gpu(plain: Run, tmp_path: Path) -> None:
    files = ("--inputs", saved(tmp_path), "--outputs", tmp_path / "y.npy")
    stand_in.swingle("predict", plain.folder / "job.yaml", *files)[0].assert_done()
    assert_close(np.load(tmp_path / "y.npy"), tiny.batch_normed()(plain.weights, NEW))


def test_a_table_for_a_job_of_arrays(plain: Run, tmp_path: Path) -> None:
    new = tmp_path / "new.csv"
    np.savetxt(new, NEW, delimiter=",", header="a,b,c,d,e")
    attempt(plain, new, tmp_path / "y.csv").assert_failed(2, "data.inputs.x.columns")
    names = ("data.inputs.x.columns=[a, b, c, d, e]", "data.target.labels=[-1, '+x']")
    header, rows = table_in(predict(plain, new, "y.csv", *names))
    logits = tiny.batch_normed()(plain.weights, NEW)
    assert header == ["label", "p(-1)", "p(+x)", "p(2)"]
    assert rows[:, 0].tolist() == [["-1", "'+x", "2"][top] for top in logits.argmax(1)]
    assert_close(rows[:, 1:], tiny.softmax(logits, 1))


def test_a_spreadsheet_is_prepared_as_the_training_data_was(tmp_path: Path) -> None:
    run, x = train(tables.classifier(tmp_path), tmp_path / "run"), tables.measurements()
    new = tmp_path / "new.csv.gz"
    unlabelled = [row[1:] for row in tables.rows(x[:9], tiny.labels()[:9])]
    new.write_bytes(gzip.compress(tables.as_spreadsheet(unlabelled).encode()))
    logits = tiny.Network()(run.weights, (x[:9] - x.mean(0)) / x.std(0))
    header, rows = table_in(predict(run, new, "y.csv"))
    assert header == ["kind", *(f"p({kind})" for kind in tables.KINDS)]
    assert rows[:, 0].tolist() == [["'=SUM(A1)", *tables.KINDS[1:]][top] for top in logits.argmax(1)]
    assert_close(rows[:, 1:], tiny.softmax(logits, 1))
    assert_close(np.load(predict(run, saved(tmp_path, x[:9]), "y.npy")), logits)

    (run.folder / "preprocessing.json").unlink()
    attempt(run, new, tmp_path / "z.csv").assert_failed(2, "standardize")


def test_values_come_in_the_targets_units(tmp_path: Path) -> None:
    x, y = tables.measurements(), reals(3).astype(np.float64) * [1, 100, 1] + [1.7e9, 0, -4]
    rows = [[*tables.NAMES, "u", "v, w", "z"], *(list(map(repr, row)) for row in np.hstack([x, y]).tolist())]
    target = {"columns": ["u", "v*", "z"], "standardize": True}
    job = tables.save(tmp_path, tiny.Job(loss={"name": "mse"}), tables.as_plain(rows), target)
    run = train(job, tmp_path / "run")
    learned = tiny.Network()(run.weights, (x - x.mean(0)) / x.std(0))
    header, found = table_in(predict(run, tmp_path / "trees.csv", "y.csv"))
    assert header == ["u", "v, w", "z"]
    np.testing.assert_allclose((found.astype(np.float64) - y.mean(0)) / y.std(0), learned, atol=1e-4)
    assert_close(np.load(predict(run, tmp_path / "trees.csv", "y.npy")), learned * y.std(0) + y.mean(0))


def test_factors_apply_to_inputs_and_are_undone_on_outputs(tmp_path: Path) -> None:
    job = tiny.Job(target=reals(3), loss={"name": "l1"}).save(tmp_path)
    run = train(job, tmp_path / "run", "data.inputs.x.scale=0.5", "data.target.divide=4")
    header, rows = table_in(predict(run, saved(tmp_path), "y.csv"))
    assert header == ["y_0", "y_1", "y_2"]
    assert_close(rows, 4 * tiny.Network()(run.weights, NEW / 2))


@pytest.mark.parametrize("loss", ["binary_cross_entropy", "binary_cross_entropy_with_logits"])
def test_two_classes(tmp_path: Path, loss: str) -> None:
    network = (tiny.Network if "logits" in loss else Probabilities)(output=(1,))
    job = tiny.Job(network, target=tiny.labels() % 2, loss={"name": loss}).save(tmp_path)
    run = train(job, tmp_path / "run", "data.target.labels=[fail, pass]")
    chances = Probabilities(output=(1,))(run.weights, NEW)
    header, rows = table_in(predict(run, saved(tmp_path), "y.csv"))
    assert header == ["label", "p(fail)", "p(pass)"]
    assert rows[:, 0].tolist() == np.where(chances[:, 0] > 0.5, "pass", "fail").tolist()
    assert_close(rows[:, 1:], np.hstack([1 - chances, chances]))


def test_several_labels_a_sample(tmp_path: Path) -> None:
    job = classifying()
    run = train(job.save(tmp_path), tmp_path / "run")
    logits = job.network(run.weights, NEW)
    header, rows = table_in(predict(run, saved(tmp_path), "y.csv"))
    assert header[3:6] == ["p(label_0=2)", "label_1", "p(label_1=0)"]
    places = rows.reshape(len(NEW), 2, 4)
    assert_close(places[:, :, 0], logits.argmax(1))
    assert_close(places[:, :, 1:], tiny.softmax(logits, 1).transpose(0, 2, 1))


def test_a_model_with_its_own_loss_needs_no_labels(tmp_path: Path) -> None:
    job = OWN_LOSSES["flattened_tokens"]
    run = train(job.save(tmp_path), tmp_path / "run")
    assert_close(np.load(predict(run, saved(tmp_path), "y.npy")), job.network(run.weights, NEW))


def test_inputs_of_any_length(tmp_path: Path) -> None:
    """The labels come first among the model's inputs, and only the loss reads them."""
    node, port = helper.make_node, helper.make_tensor_value_info
    nodes = [
        node("Gather", ["table", "ids"], ["rows"]),
        node("Mul", ["rows", "gains"], ["y"]),
        node("Sub", ["y", "labels"], ["error"]),
        node("ReduceSumSquare", ["error"], ["loss"], keepdims=0),
    ]
    kinds = {"labels": TensorProto.FLOAT, "ids": TensorProto.INT64, "gains": TensorProto.FLOAT}
    inputs = [port(name, kind, ["batch", "length"]) for name, kind in kinds.items()]
    outputs = [port(name, TensorProto.FLOAT, None) for name in ("loss", "y")]
    job = tiny.Job().save(tmp_path)
    tiny.save_model(tmp_path / "model.onnx", nodes, inputs, outputs, {"table": NEW[0, :3]})
    write_tensors(tmp_path / "all.st", {"labels": reals(2), "ids": tiny.labels(2), "g": reals(2)})
    tensors = {"labels": "labels", "ids": "ids", "gains": "g"}
    sources = [
        f"data.inputs.{name}={{file: {tmp_path}/all.st, tensor: {of}}}" for name, of in tensors.items()
    ]
    run = train(job, tmp_path / "run", "loss=model", "data.target=null", "data.inputs.x=null", *sources)

    ids, gains, new = tiny.labels(4), reals(4), tmp_path / "new.st"
    write_tensors(new, {"ids": ids, "g": gains})
    assert_close(np.load(predict(run, new, "y.npy")), run.weights["table"][ids] * gains)
    write_tensors(new, {"ids": ids})
    attempt(run, new, tmp_path / "y.npy").assert_failed(2, "expected a tensor 'gains'")
    ids[11, 2] = 3
    write_tensors(new, {"ids": ids, "gains": gains})
    attempt(run, new, tmp_path / "y.npy").assert_failed(2, "sample 11, element 2", "from 0 to 2")


def test_a_built_in_language_model_gives_its_evaluations_loss(tmp_path: Path) -> None:
    text = tmp_path / "text.txt"
    text.write_bytes(b"Call me rank zero. Some steps ago, never mind how many")
    tokens = np.frombuffer(text.read_bytes(), np.uint8)
    model = "model.builtin={name: gpt, vocab: 256, length: 6, width: 8, heads: 2, depth: 1, dropout: 0.5}"
    data = f"data={{tokens: {text}, eval: {{tokens: {text}}}}}"
    run = train(GPT, tmp_path / "run", model, data, "train={steps: 3, batch: 5}", "optimizer={lr: 0.1}")
    logits = np.load(predict(run, text, "y.npy"))
    assert logits.shape == (9, 6, 256)  # the last stretch has no successor, so it does not train
    loss = tiny.cross_entropy(logits[:8].astype(np.float64), tokens[1:49].reshape(8, 6), {})
    assert loss == pytest.approx(run.metrics[-1]["eval_loss"], rel=1e-5)
    assert_close(np.load(predict(run, saved(tmp_path, tokens.reshape(9, 6)), "z.npy")), logits)


def test_a_custom_op(tmp_path: Path) -> None:
    library = build(Path(__file__).with_name("custom_ops.c"), tmp_path / "libops.so")
    named = naming(library, function="squash", gradient="squash_gradient", attributes=["alpha", "mode"])
    run = train(replace(SQUASH, steps=2).save(tmp_path), tmp_path / "run", named)
    assert_close(np.load(predict(run, saved(tmp_path), "y.npy")), SQUASH.network(run.weights, NEW))


def test_the_custom_op_example_gives_its_evaluations_loss(tmp_path: Path) -> None:
    folder = shutil.copytree(EXAMPLE, tmp_path / "example")
    build(folder / "snake.c", folder / "libsnake.so")
    evaluation = f"data.eval={{inputs: {{x: {folder}/x.npy}}, target: {folder}/target.npy}}"
    run = train(folder / "job.yaml", tmp_path / "run", evaluation)
    found = np.load(predict(run, folder / "x.npy", "y.npy", ranks=2))
    loss = tiny.loss_of(found, np.load(folder / "target.npy"), {"name": "mse"})
    assert loss == pytest.approx(run.metrics[-1]["eval_loss"], rel=1e-4)


def test_memory_does_not_grow_with_the_files(tmp_path: Path) -> None:
    """256 MiB go in and 64 MiB come out. The inputs are a hole in their file."""
    model = "model.builtin={name: mlp, widths: [1024, 2, 256]}"
    run = train(GPT, tmp_path / "run", model, "train={steps: 1, batch: 256}", "data.samples=256")

    def peak_mebibytes(samples: int) -> float:
        np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (samples, 1024))
        files = ("--inputs", tmp_path / "x.npy", "--outputs", tmp_path / "y.npy")
        with started(
            command("predict", run.folder / "job.yaml", *files), stderr=subprocess.STDOUT
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        assert np.load(tmp_path / "y.npy", "r").shape == (samples, 256)
        return usage.ru_maxrss / 1024

    small = peak_mebibytes(256)
    assert peak_mebibytes(65536) < small + 16
    (tmp_path / "y.npy").unlink()


def test_refusals_lose_nothing(plain: Run, tmp_path: Path) -> None:
    new, earlier = saved(tmp_path), tmp_path / "y.npy"
    earlier.write_text("earlier")
    np.save(tmp_path / "wide.npy", np.zeros((3, 6)))
    write_tensors(tmp_path / "weights.safetensors", {"first": plain.weights["first"]})
    before = files_in(tmp_path), files_in(plain.folder)
    for inputs, outputs, overrides, text in [
        (new, new, [], "would replace"),
        (new, plain.folder / "weights.safetensors", [], "would replace"),
        (new, tmp_path / "y.txt", [], ".npy, .safetensors or .csv"),
        (new, tmp_path / "nowhere" / "y.npy", [], "cannot write there"),
        (tmp_path / "none*.npy", earlier, [], "none*.npy"),
        (tmp_path / "wide.npy", earlier, [], "expected samples of [5]"),
        (new, earlier, [f"output.dir={tmp_path}/nowhere"], "train the job"),
        (new, earlier, [f"output.dir={tmp_path}"], "trained another model"),
    ]:
        attempt(plain, inputs, outputs, *overrides).assert_failed(2, text)
    assert (files_in(tmp_path), files_in(plain.folder)) == before
