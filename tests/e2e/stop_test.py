"""Signals, a time limit, a hung rank and a full disk end a run, and none of them loses a checkpoint."""

import os
import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import Popen

import pytest
import tiny
from checkpoints import (
    RESUME,
    assert_same_bits,
    checkpoint,
    published,
    ranks_under,
    read_proc,
    steps_logged,
    wait_until,
)
from harness import (
    GPT,
    ROOT,
    SWINGLE,
    Result,
    Run,
    Word,
    attempt,
    command,
    execute,
    files_in,
    finish,
    started,
    train,
)

DATA, IDLE = "parallel.strategy=data", "parallel.ranks=[idle, 0, idle, 0]"
STEADY = ("parallel.rebalance=false", "devices.threads=1")
QUICK_ALARM = "train.hang_minutes=0.04"


def save_job(folder: Path) -> Path:
    return tiny.Job(optimizer={"name": "adam", "lr": 1e-3}, steps=10**9).save(folder)


@contextmanager
def training(folder: Path, *overrides: str, ranks: int | None = None) -> Iterator[Popen[str]]:
    """An endless run in folder/run, once it has taken a step."""
    line = command(
        "train", save_job(folder), f"output.dir={folder / 'run'}", *STEADY, *overrides, ranks=ranks
    )
    with started(line) as process:
        wait_until(lambda: steps_logged(folder / "run"), process)
        yield process


def assert_resumes(folder: Path, *overrides: str, ranks: int | None = None) -> None:
    """From its latest checkpoint, to the bits of an unbroken run."""
    job, latest = folder / "job.yaml", published(folder / "run")[-1]
    same = (*STEADY, "parallel.strategy=auto", *overrides, f"train.steps={latest + 3}")
    run = train(job, folder / "run", *same, RESUME, ranks=ranks)
    assert run.json("summary.json")["resumed_after"] == latest
    assert "damaged" not in run.result.stderr
    assert_same_bits(run, train(job, folder / "unbroken", *same, ranks=ranks))


def assert_stopped(result: Result, folder: Path, cause: str = "by a signal") -> None:
    step = steps_logged(folder / "run")
    result.assert_failed(75, f"stopped {cause} after step {step} ")
    assert published(folder / "run")[-1] == step
    assert not (folder / "run" / "summary.json").exists()


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_a_lone_process(tmp_path: Path, number: int) -> None:
    with training(tmp_path) as process:
        process.send_signal(number)
        assert_stopped(finish(process), tmp_path)
    assert_resumes(tmp_path)


@pytest.mark.parametrize(
    ("number", "rank"),
    [(signal.SIGUSR1, 0), (signal.SIGTERM, 2), (signal.SIGINT, 3)],
    ids=["idle_0", "idle", "worker"],
)
def test_a_signal_to_one_rank(tmp_path: Path, number: int, rank: int) -> None:
    with training(tmp_path, IDLE, ranks=4) as mpirun:
        os.kill(ranks_under(mpirun)[rank], number)
        assert_stopped(finish(mpirun), tmp_path)


def test_sigusr1_to_mpirun(tmp_path: Path) -> None:
    with training(tmp_path, "parallel.stages=2", "parallel.micro_batches=2", ranks=2) as mpirun:
        mpirun.send_signal(signal.SIGUSR1)
        assert_stopped(finish(mpirun), tmp_path)


def test_a_save_that_mpirun_cuts_short_does_no_harm(tmp_path: Path) -> None:
    """The harness leaves no time between mpirun's SIGTERM and its SIGKILL."""
    with training(tmp_path, DATA, "output.checkpoint_every=3", ranks=2) as mpirun:
        wait_until(lambda: published(tmp_path / "run"), mpirun)
        mpirun.terminate()
        assert finish(mpirun).status != 0
    assert_resumes(tmp_path, DATA, ranks=2)


def catches(process: int, number: int) -> bool:
    mask = re.search(r"SigCgt:\s*(\w+)", read_proc(Path(f"/proc/{process}/status")))
    return bool(mask and int(mask[1], 16) >> (number - 1) & 1)


def test_a_signal_during_start_up_waits_for_a_step(tmp_path: Path) -> None:
    with started(
        command("train", save_job(tmp_path), f"output.dir={tmp_path / 'run'}", DATA, ranks=2)
    ) as mpirun:
        wait_until(lambda: 1 in ranks_under(mpirun), mpirun)
        rank = ranks_under(mpirun)[1]
        wait_until(lambda: catches(rank, signal.SIGUSR1), mpirun)
        os.kill(rank, signal.SIGUSR1)
        assert_stopped(finish(mpirun), tmp_path)


def test_the_time_limit_and_timed_checkpoints(tmp_path: Path) -> None:
    job, folder = save_job(tmp_path), tmp_path / "run"
    for leg in 1, 2:  # each command gets at least a step
        run = attempt(job, folder, RESUME, "train.max_minutes=1e-6", ranks=2)
        assert_stopped(run.result, tmp_path, "at train.max_minutes")
        assert len(run.metrics) == leg
    with training(tmp_path, "output.checkpoint_minutes=0.001", "output.keep_checkpoints=3") as process:
        wait_until(lambda: min(published(folder), default=0) > 2, process)
        process.terminate()
        assert_stopped(finish(process), tmp_path)
    assert len(list((folder / "checkpoints").iterdir())) == len(published(folder)) == 3


def test_a_second_job_in_the_folder_is_refused(tmp_path: Path) -> None:
    with training(tmp_path) as process:
        process.send_signal(signal.SIGSTOP)
        second = attempt(tmp_path / "job.yaml", tmp_path / "run", ranks=2)
        process.kill()
        second.result.assert_failed(2, "in use", f"process {process.pid} on")
    assert not (tmp_path / "run" / "earlier").exists()
    train(tmp_path / "job.yaml", tmp_path / "run", "train.steps=2")  # the lock has died with it


@pytest.mark.parametrize("rank", [0, 2])
def test_a_stopped_rank_is_named(tmp_path: Path, rank: int) -> None:
    with training(tmp_path, DATA, QUICK_ALARM, "output.checkpoint_every=5", ranks=3) as mpirun:
        wait_until(lambda: published(tmp_path / "run"), mpirun)
        os.kill(ranks_under(mpirun)[rank], signal.SIGSTOP)
        finish(mpirun).assert_failed(1, f"rank {rank} on", "hangs", "train.hang_minutes")
    assert_resumes(tmp_path, DATA, ranks=3)


def test_a_suspended_job_is_no_hang(tmp_path: Path) -> None:
    with training(tmp_path, DATA, QUICK_ALARM, ranks=2) as mpirun:
        ranks = ranks_under(mpirun).values()
        for number, pause in (signal.SIGSTOP, 3), (signal.SIGCONT, 0.5), (signal.SIGUSR1, 0):
            for rank in ranks:
                os.kill(rank, number)
            time.sleep(pause)
        assert_stopped(finish(mpirun), tmp_path)


@pytest.mark.parametrize(("ranks", "every"), [(None, 0), (None, 2), (2, 2)])
def test_a_full_disk(tmp_path: Path, ranks: int | None, every: int) -> None:
    """A limit on the size of files stands for it, since that needs no privilege. Only the parts pass it."""
    job = ("model.builtin={name: mlp, widths: [1200, 1000, 3]}", "train.batch=4")
    folder, limit = tmp_path / "run", 6 << 20
    train(GPT, folder, *job, "train.steps=1")
    good = files_in(folder / "checkpoints")
    line = command(
        "train",
        GPT,
        f"output.dir={folder}",
        *job,
        "train.steps=9",
        f"output.checkpoint_every={every}",
        DATA,
        ranks=ranks,
    )
    at = line.index(SWINGLE)
    execute([*line[:at], "prlimit", f"--fsize={limit}", *line[at:]]).assert_failed(
        1, f"checkpoint of step {every or 9}", "part-00000.safetensors", "File too large"
    )
    assert files_in(folder / "checkpoints") == good
    assert [path.name for path in (folder / "checkpoints").iterdir()] == [checkpoint(folder, 1).name]
    assert len(train(GPT, folder, *job, "train.steps=9", RESUME).metrics) == 9


def launch_line(folder: Path, *words: Word) -> list[Word]:
    (folder / "cluster.yaml").write_text("nodes: [{hosts: [localhost], cpu: {ranks: 2}}]")
    flags = [f"--cluster={folder / 'cluster.yaml'}", f"output.dir={folder / 'run'}", DATA, *STEADY]
    return command("launch", save_job(folder), *flags, *words)


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_launchs_process_group(tmp_path: Path, number: int) -> None:
    with started(launch_line(tmp_path, "--restarts=3"), start_new_session=True) as launch:
        wait_until(lambda: steps_logged(tmp_path / "run"), launch)
        os.killpg(launch.pid, number)
        assert_stopped(finish(launch), tmp_path)


def test_a_signal_to_launch_as_it_starts(tmp_path: Path) -> None:
    with started(launch_line(tmp_path)) as launch:
        wait_until(lambda: catches(launch.pid, signal.SIGTERM), launch)
        launch.terminate()
        finish(launch).assert_failed(75, "stopped by a signal")


def test_launch_restarts_a_fresh_job_from_its_own_checkpoint(tmp_path: Path) -> None:
    folder = tmp_path / "run"
    line = launch_line(tmp_path, "--restarts", "1", "output.resume=false", "output.checkpoint_every=5")
    with started(line) as launch:
        wait_until(lambda: published(folder), launch)
        first = ranks_under(launch)[1]
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: ranks_under(launch).get(1, first) != first, launch)
        known = published(folder)[-1]
        wait_until(lambda: max(published(folder), default=0) > known, launch)
        os.kill(ranks_under(launch)[1], signal.SIGKILL)
        result = finish(launch)
    assert result.status == 128 + signal.SIGKILL
    assert (result.stderr.count("restart 1 of 1"), result.stderr.count("resuming after step")) == (1, 1)
    assert not (folder / "earlier").exists()


def mock(folder: Path, name: str, body: str) -> None:
    """A program that logs its arguments to NAME.log."""
    (folder / name).write_text(f'#!/bin/sh\nprintf "%s\\n" "$*" >>"{folder / name}.log"\n{body}\n')
    (folder / name).chmod(0o755)


@pytest.mark.parametrize(("status", "starts"), [(0, 1), (1, 3), (2, 1), (75, 1), (137, 3)])
def test_which_statuses_launch_restarts(tmp_path: Path, status: int, starts: int) -> None:
    mock(tmp_path, "mpirun", f"exit {status}")
    assert execute(["env", f"PATH={tmp_path}", *launch_line(tmp_path, "--restarts=2")]).status == status
    assert len((tmp_path / "mpirun.log").read_text().splitlines()) == starts


def test_a_bad_number_of_restarts(tmp_path: Path) -> None:
    execute(launch_line(tmp_path, "--restarts=-1")).assert_failed(2, "--restarts", "'-1'")


def test_the_slurm_script_requeues_until_the_job_is_done(tmp_path: Path) -> None:
    """srun and scontrol are mocks, and the first runs one rank."""
    mock(tmp_path, "srun", 'while [ "${1#--}" != "$1" ]; do shift; done; exec "$@"')
    mock(tmp_path, "scontrol", "")
    job, folder = tiny.Job(steps=3), tmp_path / "run"
    script = [ROOT / "examples" / "slurm" / "requeue.sh", job.save(tmp_path), f"output.dir={folder}"]
    path = f"PATH={tmp_path}:{Path(SWINGLE).parent}:{os.environ['PATH']}"
    for count, status in enumerate([75, 75, 0]):
        slurm = ["SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=n1", f"SLURM_RESTART_COUNT={count}"]
        result = execute(["env", path, *slurm, *script, "output.resume=false", "train.max_minutes=1e-6"])
        assert result.status == status, result.stderr
    assert (tmp_path / "scontrol.log").read_text() == "requeue 7\n" * 2
    Run(folder, result).assert_gives(*job.reference())
