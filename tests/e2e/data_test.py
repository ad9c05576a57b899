"""Data as users' tools save it trains to the answer of the same samples in plain npy files."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
import tables
import tiny
from harness import GPT, Run, attempt, train, write_tensors

LENGTH = 6
SMALL_LM = (
    f"model.builtin={{name: gpt, vocab: 256, length: {LENGTH}, width: 8, heads: 2, depth: 1}}",
    "train={steps: 4, batch: 5}",
)


def assert_same(found: Run, wanted: Run) -> None:
    assert found.losses == wanted.losses


def test_every_layout_of_an_array_gives_the_same_run(tmp_path: Path) -> None:
    job, x = tiny.Job().save(tmp_path), tiny.features()
    np.save(tmp_path / "fortran.npy", np.asfortranarray(x.astype(">f8")))
    np.save(tmp_path / "long.npy", x.astype(np.longdouble))
    write_tensors(tmp_path / "both.safetensors", {"x": x, "y": tiny.labels()})
    for number, rows in enumerate(np.array_split(x, 11)):
        np.save(tmp_path / f"shard{number}.npy", rows)
    wanted = train(job, tmp_path / "plain", "data.shuffle=true")
    for source in ("fortran.npy", "long.npy", "shard*.npy", "both.safetensors, tensor: x"):
        given = f"data.inputs.x={{file: {tmp_path}/{source}}}"
        assert_same(train(job, tmp_path / source[:4], "data.shuffle=true", given), wanted)


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_spreadsheet_trains_as_its_standardized_numbers_do(tmp_path: Path, ranks: int | None) -> None:
    x = tables.measurements()
    job = tiny.Job(x=(x - x.mean(0)) / x.std(0))
    run = train(tables.classifier(tmp_path, tables.as_spreadsheet), tmp_path / "run", ranks=ranks)
    run.assert_gives(*job.reference())
    record = run.json("preprocessing.json")
    assert record["target"]["labels"] == tables.KINDS
    np.testing.assert_allclose(record["inputs"]["x"]["mean"], x.mean(0), rtol=1e-12)
    np.testing.assert_allclose(record["inputs"]["x"]["std"], x.std(0), rtol=1e-8)


def test_an_evaluation_file_is_read_as_the_training_file_is(tmp_path: Path) -> None:
    job, x, labels = tables.classifier(tmp_path), tables.measurements(), tiny.labels()
    kept = labels != 0  # so its own labels would be numbered otherwise
    test = tmp_path / "test.csv"
    test.write_text(tables.as_spreadsheet(tables.rows(x[kept], labels[kept])))
    run = train(job, tmp_path / "run", f"data.eval={{inputs: {{x: {test}}}, target: {test}}}")
    logits = tiny.Network()(run.weights, (x[kept] - x.mean(0)) / x.std(0))
    wanted = tiny.loss_of(logits, labels[kept], {"name": "cross_entropy"})
    assert run.metrics[-1]["eval_loss"] == pytest.approx(wanted, rel=1e-4)

    test.write_text(test.read_text().replace("oak", "Oak"))
    refused = attempt(job, tmp_path / "other", f"data.eval={{inputs: {{x: {test}}}, target: {test}}}")
    refused.result.assert_failed(2, "test.csv: line ", "'Oak'", "'oak' is the nearest")


def test_token_files_train_as_their_windows_do(tmp_path: Path) -> None:
    text = b"It is a truth universally acknowledged,\r\nthat a single rank is in want of a plan.\n"
    tokens = np.frombuffer(text, np.uint8)
    whole = (len(tokens) - 1) // LENGTH * LENGTH
    np.save(tmp_path / "x.npy", tokens[:whole].reshape(-1, LENGTH))
    np.save(tmp_path / "y.npy", tokens[1 : whole + 1].reshape(-1, LENGTH))
    cut = (f"data.inputs.x={tmp_path}/x.npy", f"data.target={tmp_path}/y.npy")
    wanted = train(GPT, tmp_path / "cut", *SMALL_LM, *cut)
    files = {
        "text.gz": gzip.compress(text),
        "nano.bin": tokens.astype("<u2").tobytes(),
        "llmc.bin": struct.pack("<3i1012x", 20240801, 7, len(tokens)) + tokens.astype("<u4").tobytes(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        corpus = f"data={{tokens: {tmp_path / name}, length: {LENGTH}}}"
        assert_same(train(GPT, tmp_path / name[:4], *SMALL_LM, corpus), wanted)


@pytest.mark.parametrize("ranks", [None, 2])
def test_loading_ahead_changes_no_result(tmp_path: Path, ranks: int | None) -> None:
    """Half-precision samples are slow to convert, so they load on a thread. Those in f32 are only copied."""
    random = np.random.default_rng(0)
    x = random.normal(size=(50, 4096)).astype(np.float16)
    np.save(tmp_path / "half.npy", x)
    np.save(tmp_path / "single.npy", x.astype(np.float32))
    np.save(tmp_path / "y.npy", random.integers(3, size=len(x)))
    job = (
        "model.builtin={name: mlp, widths: [4096, 4, 3]}",
        f"data={{target: {tmp_path}/y.npy, eval: {{fraction: 0.2, every: 3}}}}",
        "train={steps: 12, batch: 32}",
        f"parallel={{micro_batches: 2, rebalance: false, shares: {[1] * (ranks or 1)}}}",
    )
    half, single = (
        train(GPT, tmp_path / name, *job, f"data.inputs.x={tmp_path}/{name}.npy", ranks=ranks)
        for name in ("half", "single")
    )
    assert_same(half, single)
    assert half.metrics[-1]["eval_loss"] == single.metrics[-1]["eval_loss"]


def test_evaluation_data_that_is_not_scaled_alike_gets_a_note(tmp_path: Path) -> None:
    job, x = tiny.Job().save(tmp_path), f"file: {tmp_path}/x.npy"
    for key, notes in (("", 1), (", scale: 0.25", 0)):
        held_out = f"data.eval={{inputs: {{x: {{{x}{key}}}}}, target: {tmp_path}/target.npy}}"
        run = train(job, tmp_path / "run", f"data.inputs.x={{{x}, divide: 4}}", held_out)
        assert sum("multiplied by 0.25" in note for note in run.result.notes) == notes
