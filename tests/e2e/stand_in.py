"""Starts swingle on the stand-in's GPUs, and holds every run to its rules. CTest sets STAND_IN."""

import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import MPIRUN, SWINGLE, Result, Run, Word, execute

FOLDER = Path(os.environ.get("STAND_IN", Path(SWINGLE).parent / "stand_in"))
PLACING = tuple(f"parallel.{key}=" for key in ("strategy", "stages", "ranks", "cuts", "shares", "plan"))
Counts = dict[str, int]


@dataclass(frozen=True)
class Rank:
    """The device that it must end up with, its own overrides, and its environment."""

    device: str
    overrides: tuple[str, ...]
    environment: dict[str, object]


def gpu(*overrides: str, **environment: object) -> Rank:
    return Rank("cuda", ("devices.use=[cuda]", *overrides), environment)


def direct(*overrides: str, **environment: object) -> Rank:
    """A GPU whose MPI is CUDA-aware."""
    return gpu(*overrides, LD_PRELOAD=FOLDER / "libcuda_aware_mpi.so", **environment)


def by_default(device: str, **environment: object) -> Rank:
    return Rank(device, (), environment)


CPU = Rank("cpu", ("devices.use=[cpu]",), {})
GPU = gpu()


def hiding(folder: Path, *libraries: str) -> str:
    """A loader's path on which those libraries do not load, even where the real ones are installed."""
    for name in libraries:
        (folder / name).touch()
    return f"{folder}:{FOLDER}"


def command_of(rank: Rank, report: Path, arguments: Sequence[Word]) -> list[Word]:
    environment = {"LD_LIBRARY_PATH": FOLDER, "STAND_IN_REPORT": report} | rank.environment
    settings = [f"{name}={value}" for name, value in environment.items()]
    return ["env", "-u", "CUDA_VISIBLE_DEVICES", *settings, SWINGLE, *arguments, *rank.overrides]


def swingle(*arguments: Word, on: Sequence[Rank] = (GPU,)) -> tuple[Result, list[Counts]]:
    """With each rank's counts, which are empty if it never loaded the driver or if mpirun ended it."""
    with tempfile.TemporaryDirectory() as folder:
        reports = [Path(folder, str(number)) for number in range(len(on))]
        commands = [command_of(rank, report, arguments) for rank, report in zip(on, reports, strict=True)]
        together = [word for command in commands for word in (":", "-n", "1", *command)][1:]
        result = execute([*MPIRUN, *together] if len(on) > 1 else commands[0])
        counts = [json.loads((report.exists() and report.read_text()) or "{}") for report in reports]
    assert "stand-in:" not in result.stderr, result.stderr
    for own in filter(None, counts):
        assert (own["breaches"], own["objects_alive"]) == (0, 0), result.stderr
    return result, counts


@dataclass(frozen=True)
class CountedRun(Run):
    counts: list[Counts]

    def total(self, key: str) -> int:
        return sum(own[key] for own in self.counts if own)


def attempt(job: Path, folder: Path, *overrides: str, on: Sequence[Rank] = (GPU,)) -> CountedRun:
    """As in the harness, and a CPU beside a GPU takes an equal share unless an override places the job."""
    pinned = ["output.resume=false", *(["parallel.strategy=data"] if len(on) > 1 else [])]
    if len({rank.device for rank in on}) > 1 and not any(word.startswith(PLACING) for word in overrides):
        pinned.append(f"parallel.shares={[1] * len(on)}")
    return CountedRun(folder, *swingle("train", job, f"output.dir={folder}", *pinned, *overrides, on=on))


def train(job: Path, folder: Path, *overrides: str, on: Sequence[Rank] = (GPU,)) -> CountedRun:
    run = attempt(job, folder, *overrides, on=on)
    run.result.assert_done()
    assert run.of_ranks("device") == [rank.device for rank in on]
    for rank, own in zip(on, run.counts, strict=True):
        assert bool(own.get("kernel_launches")) == (rank.device == "cuda")
    return run
