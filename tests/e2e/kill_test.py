"""A run killed at random moments ends with an unbroken run's bits. SWINGLE_TEST_KILLS sets how often."""

import contextlib
import os
import random
import signal
import time
from collections.abc import Callable
from pathlib import Path
from subprocess import Popen

import pytest
from checkpoints import RESUME, assert_same_bits, published, ranks_under, steps_logged
from harness import GPT, SMALL_GPT, command, finish, started, train

KILLS = int(os.environ.get("SWINGLE_TEST_KILLS", "6"))
JOB = (
    *SMALL_GPT,
    "optimizer={name: adamw, lr: 1e-3, clip_norm: 1, warmup_steps: 50}",
    "data.samples=25",
    "data.shuffle=true",
    "devices.threads=1",
    "parallel.strategy=auto",
)
MOMENTS = ("in a save", "in any step", "in a save", "in start-up", "in any step", "as it ends")


def drafts(folder: Path) -> set[str]:
    """The checkpoints that are being written, or were when their job died."""
    latest = max(published(folder), default=0)
    names = (path.name for path in folder.glob("checkpoints/.unpublished-*"))
    return {name for name in names if int(name.split("-")[1]) > latest}


def await_moment(
    moment: str, folder: Path, process: Popen[str], chance: random.Random, last_step: int
) -> None:
    old, latest = drafts(folder), max(published(folder), default=0)

    def has_moved_on() -> bool:
        return max(published(folder), default=0) > latest

    conditions: dict[str, Callable[[], object]] = {
        "in a save": lambda: drafts(folder) - old,
        "in any step": has_moved_on,
        "in start-up": lambda: True,
        "as it ends": lambda: has_moved_on() and steps_logged(folder) == last_step,
    }
    while process.poll() is None and not conditions[moment]():
        time.sleep(2e-4)
    time.sleep(chance.uniform(0, {"in start-up": 0.3, "in any step": 0.03}.get(moment, 0.002)))


@pytest.mark.parametrize("ranks", [None, 3])
def test_killed_at_random_moments(tmp_path: Path, ranks: int | None) -> None:
    chance, folder = random.Random(ranks or 1), tmp_path / "run"
    pins = ["parallel.strategy=data", "parallel.shard_optimizer=true"] if ranks else []
    planned = train(GPT, tmp_path / "planned", *JOB, *pins, ranks=ranks)
    job = (*JOB, f"parallel.plan={planned.folder / 'plan.json'}")
    kills, in_saves, legs = 0, 0, 0
    while kills < KILLS or not in_saves:
        moment, legs = MOMENTS[legs % len(MOMENTS)], legs + 1
        steps = max(published(folder), default=0) + 10 if moment == "as it ends" else 10**9
        every = 3 if moment == "as it ends" else chance.choice([3, 50])
        leg = (f"output.dir={folder}", f"train.steps={steps}", f"output.checkpoint_every={every}")
        old = drafts(folder)
        with started(command("train", GPT, *job, *leg, ranks=ranks)) as process:
            while ranks and len(processes := ranks_under(process)) < ranks and process.poll() is None:
                time.sleep(0.002)
            victim = processes[chance.randrange(ranks)] if ranks else process.pid
            await_moment(moment, folder, process, chance, steps)
            with contextlib.suppress(ProcessLookupError):
                if process.poll() is None:
                    os.kill(victim, signal.SIGKILL)
            result = finish(process)
        assert result.status in (0, -signal.SIGKILL, 128 + signal.SIGKILL), result.stderr
        assert "damaged" not in result.stderr
        kills += result.status != 0
        in_saves += bool(drafts(folder) - old)
    end = f"train.steps={published(folder)[-1] + 5}"
    run = train(GPT, folder, *job, end, RESUME, ranks=ranks)
    assert_same_bits(run, train(GPT, tmp_path / "unbroken", *job, end, ranks=ranks))
    assert len(list((folder / "checkpoints").iterdir())) == 2
    print(f"{kills} kills, {in_saves} of them inside a save, over {len(run.metrics)} steps")
