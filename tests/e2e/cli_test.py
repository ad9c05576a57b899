"""The commands, what they print, and the files of a run's folder."""

import contextlib
import os
import pty
import re
import socket
import termios
from pathlib import Path

import numpy as np
import pytest
import tiny
import yaml
from harness import (
    CASES,
    MPIRUN,
    SWINGLE,
    Word,
    command,
    execute,
    finish,
    read_tensors,
    started,
    swingle,
    train,
    write_tensors,
)
from onnx import TensorProto, helper


def test_help_and_version() -> None:
    overview = swingle("--help", ranks=2)
    overview.assert_done()
    assert overview.stdout.count("usage:") == 1
    for name, topic in [
        ("train", "optimizer.lr"),
        ("predict", ".csv"),
        ("run", "--inputs"),
        ("topo", "devices.*"),
    ]:
        assert f"\n  {name} " in overview.stdout
        assert topic in swingle(name, "--help").stdout
    assert re.fullmatch(r"swingle \d+\.\d+\.\d+\n", swingle("--version").stdout)


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ([], "--help"),
        (["trian", "job.yaml"], "did you mean 'train'"),
        (["train"], "missing JOB"),
        (["train", "job.yaml", "optimizer.lr", "=", "1"], "KEY=VALUE"),
        (["run", "m.onnx", "--input", "a"], "did you mean '--inputs'"),
        (["run", "m.onnx", "--inputs", "a"], "missing --outputs"),
        (["run", "m.onnx", "--inputs", "--outputs", "b"], "--inputs has no value"),
        (["run", "m.onnx", "--inputs=a", "--outputs=b", "optimizer.lr=1"], "only devices.* and fusion.*"),
        (["topo", "devices.thread=1"], "devices.threads"),
    ],
)
def test_a_bad_command_line(words: list[str], text: str) -> None:
    swingle(*words, ranks=2).assert_failed(2, text)


def test_topo_has_a_row_for_each_rank() -> None:
    result = swingle("topo", "devices.threads=3", ranks=2)
    result.assert_done()
    heading, *rows = (re.split(r"  +", line) for line in result.stdout.split("\n\n")[0].splitlines())
    table = [dict(zip(heading, row, strict=True)) for row in rows]
    assert [(row["rank"], row["host"], row["threads"]) for row in table] == [
        (rank, socket.gethostname(), "3") for rank in "01"
    ]


def test_a_confined_rank_is_told_the_remedy(tmp_path: Path) -> None:
    if int(re.findall(r"\d+ of (\d+)", swingle("topo").stdout)[0]) < 2:
        pytest.skip("one core cannot be confined")
    result = execute([MPIRUN[0], "-n", "1", SWINGLE, "train", tiny.Job().save(tmp_path)])
    result.assert_done()
    assert sum("--bind-to none" in note for note in result.notes) == 1


def run_model(folder: Path, *overrides: str, ranks: int | None = None) -> dict[str, np.ndarray]:
    files: list[Word] = ["--inputs", folder / "in.safetensors", "--outputs", folder / "out.safetensors"]
    swingle("run", folder / "model.onnx", *files, *overrides, ranks=ranks).assert_done()
    return read_tensors(folder / "out.safetensors")


def test_run_uses_the_running_statistics(tmp_path: Path) -> None:
    network, x = tiny.batch_normed(), tiny.features()
    network.save(tmp_path / "model.onnx")
    write_tensors(tmp_path / "in.safetensors", {"x": x})
    for found in run_model(tmp_path), run_model(tmp_path, "devices.isa=sse4", "fusion.opt_level=0", ranks=2):
        np.testing.assert_allclose(found["y"], network(network.start(), x), rtol=1e-4, atol=1e-5)


def test_run_reads_shapes_as_constants_and_writes_declared_types(tmp_path: Path) -> None:
    port = helper.make_tensor_value_info
    nodes = [
        helper.make_node("Reshape", ["x", "shape"], ["y"]),
        helper.make_node("Less", ["x", "limit"], ["low"]),
    ]
    inputs = [port("x", TensorProto.FLOAT16, [6]), port("shape", TensorProto.INT64, [2])]
    outputs = [port("y", TensorProto.FLOAT16, ["a", "b"]), port("low", TensorProto.BOOL, [6])]
    tiny.save_model(tmp_path / "model.onnx", nodes, inputs, outputs, {"limit": np.array(2.5, np.float16)})
    x = np.arange(6, dtype=np.float16)
    write_tensors(tmp_path / "in.safetensors", {"shape": np.array([3, 2]), "x": x})
    found = run_model(tmp_path)
    np.testing.assert_array_equal(found["y"], x.reshape(3, 2), strict=True)
    np.testing.assert_array_equal(found["low"], x < 2.5, strict=True)


@pytest.mark.parametrize(
    ("name", "width", "output", "text"),
    [
        ("z", 5, "out", "'x'"),
        ("x", 4, "out", "[18,4]"),
        ("x", 5, "in", "replace"),
        ("x", 5, "no/out", "no/out"),
    ],
)
def test_run_refuses_bad_files(tmp_path: Path, name: str, width: int, output: str, text: str) -> None:
    tiny.Network().save(tmp_path / "model.onnx")
    write_tensors(tmp_path / "in", {name: tiny.features()[:, :width]})
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = swingle(
        "run", tmp_path / "model.onnx", "--inputs", tmp_path / "in", "--outputs", tmp_path / output
    )
    result.assert_failed(2, text)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_files_of_a_run(tmp_path: Path) -> None:
    run = train(CASES / "mlp" / "job.yaml", tmp_path, "optimizer.lr=0.25", "output.profile=true", ranks=2)
    assert [row["step"] for row in run.metrics] == [1, 2, 3, 4, 5, 6]
    resolved = yaml.safe_load((tmp_path / "job.yaml").read_text())
    assert (resolved["optimizer"]["lr"], resolved["fusion"]["opt_level"]) == (0.25, 2)

    summary = run.json("summary.json")
    assert summary["step_ms"] == pytest.approx(np.median([row["step_ms"] for row in run.metrics]), abs=1e-3)
    assert summary["predicted_step_ms"] > 0
    assert min(summary[key] for key in ("kernels", "first_step_s")) > 0
    for rank in summary["ranks"]:
        assert (rank["device"], rank["stage"], rank["micro_batches"]) == ("cpu", 0, 1)
        assert rank["recomputed_bytes"] == rank["boundary_copy_bytes"] == 0
        assert 0 < rank["activation_bytes"] < rank["planned_bytes"] < rank["peak_bytes"]

    profile = (tmp_path / "profile.txt").read_text()
    launches = re.findall(r"^ *([\d.]+) .* (?:forward|input_grad|weight_grad|update) ", profile, re.MULTILINE)
    assert len(launches) == summary["kernels"]
    assert launches == sorted(launches, key=float, reverse=True)
    assert "matmul+generated [4,37] [37,50] -> [4,50]" in profile


@pytest.mark.parametrize("name", ["job.yaml", "other.yaml"])
def test_a_users_job_file_in_the_output_folder_stays(tmp_path: Path, name: str) -> None:
    own = tiny.Job().save(tmp_path)
    text = own.read_text()
    (tmp_path / name).write_text(text)
    for _ in range(2):
        train(tmp_path / name, tmp_path)
    assert own.read_text() == text
    assert yaml.safe_load((tmp_path / "job.resolved.yaml").read_text())["train"]["seed"] == 0


def test_a_result_never_replaces_an_input(tmp_path: Path) -> None:
    job, inputs = tiny.Job().save(tmp_path), tmp_path / "weights.safetensors"
    write_tensors(inputs, {"x": tiny.features()})
    swingle("train", job, f"data.inputs.x={inputs}", f"output.dir={tmp_path}").assert_failed(2, str(inputs))
    assert list(read_tensors(inputs)) == ["x"]


def on_a_terminal(words: list[Word], columns: int) -> str:
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    shown = b""
    with started(words, stdout=terminal) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux tells that the other end has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
        finish(process).assert_done()
    os.close(screen)
    return shown.decode()


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_terminal_gets_a_bar_that_fits(tmp_path: Path, ranks: int | None) -> None:
    shown = on_a_terminal(command("train", tiny.Job().save(tmp_path), ranks=ranks), 90)
    bars = re.findall(r"\r(\[.*?)\x1b\[K", shown)
    assert re.fullmatch(r"\[#+\] step 5/5 +loss [\d.]+ +[\d.]+ samples/s +0:00 left", bars[-1])
    assert max(map(len, bars)) < 90


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_file_gets_plain_lines(tmp_path: Path, ranks: int | None) -> None:
    with (tmp_path / "log").open("wb") as log:
        execute(command("train", tiny.Job().save(tmp_path), ranks=ranks), stdout=log).assert_done()
    lines = (tmp_path / "log").read_bytes().decode().split("\n")
    assert all(line.isprintable() for line in lines)
    assert [line.split()[1] for line in lines if "samples/s" in line] == ["1/5", "2/5", "3/5", "4/5", "5/5"]
