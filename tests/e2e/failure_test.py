"""Bad input is refused before any result is written, and a failure ends the whole job with one message."""

import os
import resource
import shutil
import signal
from collections.abc import Callable
from pathlib import Path
from subprocess import Popen

import numpy as np
import pytest
import tiny
from harness import CASES, attempt, command, files_in, finish, started, train
from onnx import helper


def assert_refused(job: Path, overrides: list[str], *texts: str) -> None:
    run = attempt(job, job.parent / "run", *overrides, ranks=3)
    run.result.assert_failed(2, *texts)
    assert not run.folder.exists()


@pytest.mark.parametrize(
    ("old", "new", "texts"),
    [
        ("lr:", "LR:", ["job.yaml:7", "optimizer.LR", "optimizer.lr"]),
        ("batch: 7", "batch: seven", ["job.yaml:8", "train.batch", "seven", "integer"]),
        ("x.npy", "absent.npy", ["absent.npy", "No such file"]),
        ("model.onnx", "absent.onnx", ["absent.onnx", "No such file"]),
        ("{x:", "{input:", ["job.yaml:3", "'input'", "'x'"]),
        ("cross_entropy", "cross_entropy, class_axis: 0", ["job.yaml:6", "loss.class_axis", "[7,3]"]),
        ("train:", "parallel: {shares: [1, 2]}\ntrain:", ["job.yaml:8", "2 shares", "expected 3"]),
    ],
)
def test_a_wrong_key_value_or_path(tmp_path: Path, old: str, new: str, texts: list[str]) -> None:
    job = tiny.Job().save(tmp_path)
    job.write_text(job.read_text().replace(old, new))
    assert_refused(job, [], *texts)


def with_label(row: int, label: int) -> tiny.Job:
    job = tiny.Job()
    job.target[row] = label
    return job


BAD_JOBS: dict[str, tuple[Callable[[], tiny.Job], list[str]]] = {
    "input_shape": (lambda: tiny.Job(x=tiny.features()[:, :4]), ["x.npy", "4", "5"]),
    "label_shape": (lambda: tiny.Job(target=tiny.labels(2)), ["target.npy", "2"]),
    "broadcast": (lambda: tiny.Job(target=tiny.features()[:, :1], loss={"name": "mse"}), ["target.npy", "3"]),
    "sample_count": (lambda: tiny.Job(target=tiny.labels()[:11]), ["target.npy", "11", "18"]),
    "large_label": (lambda: with_label(17, 42), ["target.npy", "17", "42"]),
    "negative_label": (lambda: with_label(0, -1), ["target.npy", "-1"]),
    "unsupported_op": (
        lambda: tiny.Job(tiny.Network(helper.make_node("Det", ["h"], ["m"], "/odd/Det"))),
        ["model.onnx", "/odd/Det"],
    ),
    "one_value_to_normalise": (lambda: tiny.Job(tiny.batch_normed(), batch=17), ["/norm", "data.drop_last"]),
}


@pytest.mark.parametrize("name", BAD_JOBS)
def test_a_wrong_shape_label_or_op(tmp_path: Path, name: str) -> None:
    make, texts = BAD_JOBS[name]
    assert_refused(make().save(tmp_path), [], *texts)


@pytest.mark.parametrize("name", ["model.onnx", "x.npy", "target.npy"])
def test_a_cut_off_file(tmp_path: Path, name: str) -> None:
    job = tiny.Job().save(tmp_path)
    os.truncate(tmp_path / name, (tmp_path / name).stat().st_size * 2 // 3)
    assert_refused(job, [], name)


def test_a_token_past_the_embedding(tmp_path: Path) -> None:
    case = shutil.copytree(CASES / "gpt", tmp_path / "gpt", copy_function=shutil.copyfile)
    tokens = np.load(case / "x.npy")
    tokens[20, 3] = 777
    np.save(case / "x.npy", tokens)
    assert_refused(case / "job.yaml", [], "x.npy", "777")


def test_a_folder_that_cannot_be_made(tmp_path: Path) -> None:
    job = tiny.Job().save(tmp_path)
    run = attempt(job, job / "run", ranks=3)
    run.result.assert_failed(2, "output.dir", str(job))
    assert not run.result.stdout


def test_names_reach_the_terminal_without_control_characters(tmp_path: Path) -> None:
    job = tiny.Job(tiny.mixer("two\nlines\x1b[2J\x9b")).save(tmp_path)
    assert_refused(job, [], r"two\x0alines\x1b[2J\x9b")


def test_a_loss_that_is_not_finite_stops_the_run(tmp_path: Path) -> None:
    job = tiny.Job()
    job.x[16] = 3e38  # overflows in step 3, on the last rank
    job.network = tiny.Network(helper.make_node("Mul", ["h", "h"], ["m"]))
    run = attempt(job.save(tmp_path), tmp_path / "run", ranks=3)
    run.result.assert_failed(1, "step 3", "loss", "optimizer.lr")
    assert len(run.losses) == 2
    left = {"events.out.tfevents.swingle", "job.yaml", "metrics.jsonl", "plan.json", "report.html"}
    assert {path.name for path in run.folder.iterdir()} == left


def test_a_gradient_that_is_not_finite_stops_the_run(tmp_path: Path) -> None:
    job = tiny.Job(tiny.Network(helper.make_node("Sqrt", ["h"], ["m"])), x=np.zeros_like(tiny.features()))
    run = attempt(job.save(tmp_path), tmp_path / "run", ranks=3)
    run.result.assert_failed(1, "step 1", "gradient")
    assert not (run.folder / "weights.safetensors").exists()


def test_a_failed_run_keeps_the_earlier_one_apart(tmp_path: Path) -> None:
    job, folder = (
        tiny.Job(target=tiny.features()[:, :3], loss={"name": "mse"}).save(tmp_path),
        tmp_path / "run",
    )
    train(job, folder)
    earlier = files_in(folder)
    attempt(job, folder, "optimizer.lr=1e30").result.assert_failed(1, "not finite")
    assert files_in(folder / "earlier" / "1") == earlier
    assert not (folder / "summary.json").exists()
    assert not (folder / "weights.safetensors").exists()


def wait_for_rank(mpirun: Popen[str], rank: int) -> int:
    """The process id of one of mpirun's ranks, once they train."""
    assert mpirun.stdout
    assert any(line.startswith("step") for line in mpirun.stdout)
    children = Path(f"/proc/{mpirun.pid}/task/{mpirun.pid}/children").read_text().split()
    mark = f"OMPI_COMM_WORLD_RANK={rank}\0".encode()
    return next(int(child) for child in children if mark in Path(f"/proc/{child}/environ").read_bytes())


def endless(tmp_path: Path) -> list[str | Path]:
    job = tiny.Job(steps=10**9).save(tmp_path)
    return command("train", job, f"output.dir={tmp_path / 'run'}", "parallel.strategy=data", ranks=3)


def test_one_rank_that_cannot_write_ends_the_job_with_its_message(tmp_path: Path) -> None:
    with started(endless(tmp_path)) as mpirun:
        resource.prlimit(wait_for_rank(mpirun, 0), resource.RLIMIT_FSIZE, (0, 0))
        finish(mpirun).assert_failed(1, "rank 0", "metrics.jsonl", "File too large")


def test_one_rank_that_dies_ends_the_job(tmp_path: Path) -> None:
    with started(endless(tmp_path)) as mpirun:
        os.kill(wait_for_rank(mpirun, 2), signal.SIGKILL)
        assert finish(mpirun).status != 0
    assert not (tmp_path / "run" / "summary.json").exists()
