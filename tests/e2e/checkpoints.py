"""What the tests of checkpoints, resuming and stopping share."""

import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from subprocess import Popen

import numpy as np
from harness import PATIENCE, Arrays, Run, read_tensors

RESUME = "output.resume=auto"


def published(folder: Path) -> list[int]:
    return sorted(int(path.name[5:]) for path in folder.glob("checkpoints/step-????????"))


def checkpoint(folder: Path, step: int) -> Path:
    return folder / "checkpoints" / f"step-{step:08}"


def read_state(path: Path) -> dict[str, Arrays]:
    """By state and weight, as docs/checkpoints.md tells. Each element must be there once."""
    manifest = json.loads((path / "checkpoint.json").read_text())
    states: dict[str, Arrays] = {}
    for part in manifest["parts"]:
        for key, values in read_tensors(path / part["file"]).items():
            state, first, name = key.split("/", 2)
            empty = np.full(manifest["shapes"][name], np.nan, np.float32)
            place = states.setdefault(state, {}).setdefault(name, empty).reshape(-1)[int(first) :]
            assert np.isnan(place[: values.size]).all(), key
            place[: values.size] = values
    assert not any(np.isnan(values).any() for state in states.values() for values in state.values())
    return states


def assert_same_bits(run: Run, unbroken: Run) -> None:
    assert [row["step"] for row in run.metrics] == list(range(1, len(unbroken.metrics) + 1))
    assert run.losses == unbroken.losses
    found, expected = ((each.folder / "weights.safetensors").read_bytes() for each in (run, unbroken))
    assert found == expected


def wait_until(condition: Callable[[], object], process: Popen[str]) -> None:
    end = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < end
        time.sleep(0.002)


def descendants(process: int) -> list[int]:
    lists = Path(f"/proc/{process}/task").glob("*/children")
    children = [int(child) for path in lists for child in read_proc(path).split()]
    return children + [each for child in children for each in descendants(child)]


def read_proc(path: Path) -> str:
    """Empty once its process has gone."""
    try:
        return path.read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def ranks_under(launcher: Popen[str]) -> dict[int, int]:
    """The process id of each rank that has started."""
    environments = {each: read_proc(Path(f"/proc/{each}/environ")) for each in descendants(launcher.pid)}
    found = {each: re.search(r"OMPI_COMM_WORLD_RANK=(\d+)", text) for each, text in environments.items()}
    return {int(match[1]): each for each, match in found.items() if match}


def steps_logged(folder: Path) -> int:
    metrics = folder / "metrics.jsonl"
    return metrics.read_bytes().count(b"\n") if metrics.exists() else 0
