"""Starts swingle as a user does, and reads what it leaves. CTest sets SWINGLE and MPIEXEC."""

import json
import os
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import check
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT / "tests" / "cases"
CASE_NAMES = sorted(path.parent.name for path in CASES.glob("*/expected.json"))
SWINGLE = os.environ.get("SWINGLE", str(ROOT / "build" / "swingle"))
MPIRUN = [os.environ.get("MPIEXEC", "mpirun"), "--oversubscribe", "--bind-to", "none"]
CACHE = str(Path(SWINGLE).parent / "cache")  # never the user's own
PATIENCE = 600  # seconds; only a hang takes that long
BF16 = np.dtype([("bits", "<u2")])  # NumPy has no such float
DTYPES = {"BOOL": np.dtype(bool), "BF16": BF16} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"{kind}{size}")
    for kind, sizes in {"f": (2, 4, 8), "i": (1, 2, 4, 8), "u": (1, 2, 4, 8)}.items()
    for size in sizes
}

GPT = ROOT / "configs" / "gpt_synthetic.yaml"
SMALL_GPT = (
    "model.builtin={name: gpt, vocab: 23, length: 9, width: 12, heads: 2, depth: 1, dropout: 0.25}",
    "optimizer={name: sgd, lr: 0.1, momentum: 0.9}",
    "train={steps: 4, batch: 7}",
    "data.samples=14",
)

Word = str | Path
Arrays = dict[str, np.ndarray]


def command(*arguments: Word, ranks: int | None = None) -> list[Word]:
    return [*([*MPIRUN, "-n", str(ranks)] if ranks else []), SWINGLE, *arguments]


@contextmanager
def started(words: Sequence[Word], **options: Any) -> Iterator[subprocess.Popen[str]]:
    """Each mpirun has its own session folder: those that share one race to make and remove it."""
    with tempfile.TemporaryDirectory() as session:
        environment = os.environ | {
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,vader",
            "OMPI_MCA_oob_tcp_if_include": "lo",
            "OMPI_MCA_orte_tmpdir_base": session,
            "OMPI_MCA_odls_base_sigkill_timeout": "0",
            "OMPI_MCA_mpi_yield_when_idle": "1",
            "OMP_WAIT_POLICY": "passive",
            "HWLOC_COMPONENTS": "-gl",
            "TERM": "xterm",
            "XDG_CACHE_HOME": CACHE,
        }
        streams: dict[str, Any] = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        with subprocess.Popen(words, env=environment, text=True, **streams | options) as process:
            try:
                yield process
            finally:
                process.terminate()


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def messages(self) -> list[str]:
        return [line for line in self.stderr.splitlines() if line.startswith("swingle: ")]

    @property
    def notes(self) -> list[str]:
        return [line for line in self.messages if line.startswith("swingle: note: ")]

    def assert_done(self) -> None:
        assert self.status == 0, self.stderr

    def assert_failed(self, status: int, *texts: str) -> None:
        """It ended with that status and one message, which has each of the texts."""
        errors = [line for line in self.messages if line not in self.notes]
        assert (self.status, len(errors)) == (status, 1), self.stderr
        assert all(text in errors[0] for text in texts), errors[0]


def finish(process: subprocess.Popen[str]) -> Result:
    stdout, stderr = process.communicate(timeout=PATIENCE)
    return Result(process.returncode, stdout, stderr)


def execute(words: Sequence[Word], **options: Any) -> Result:
    with started(words, **options) as process:
        return finish(process)


def swingle(*arguments: Word, ranks: int | None = None) -> Result:
    return execute(command(*arguments, ranks=ranks))


def read_tensors(path: Path) -> Arrays:
    blob = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", blob)[0]
    entries = {name: entry for name, entry in json.loads(blob[8:end]).items() if name != "__metadata__"}
    return {
        name: np.frombuffer(blob[end:][slice(*e["data_offsets"])], DTYPES[e["dtype"]]).reshape(e["shape"])
        for name, e in entries.items()
    }


def write_tensors(path: Path, tensors: Arrays) -> None:
    codes = {dtype: code for code, dtype in DTYPES.items()}
    header, data = {}, b""
    for name, array in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": codes[array.dtype], "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def files_in(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def unmeasured_ranks(report: Any) -> list[dict[str, Any]]:
    """The ranks of a summary or of a plan, without the figures that may come from a measurement."""
    return [
        {key: value for key, value in rank.items() if not key.endswith(("_ms", "peak_bytes"))}
        for rank in report["ranks"]
    ]


@dataclass(frozen=True)
class Run:
    folder: Path
    result: Result

    def json(self, name: str) -> Any:
        return json.loads((self.folder / name).read_text())

    @property
    def metrics(self) -> list[dict[str, float]]:
        return [json.loads(line) for line in (self.folder / "metrics.jsonl").read_text().splitlines()]

    @property
    def losses(self) -> list[float]:
        return [row["loss"] for row in self.metrics]

    @property
    def weights(self) -> Arrays:
        return read_tensors(self.folder / "weights.safetensors")

    def of_ranks(self, key: str) -> list[int]:
        return [rank[key] for rank in self.json("summary.json")["ranks"]]

    @property
    def shares(self) -> list[int]:
        return self.of_ranks("samples")

    def assert_equals_pytorch(self, case: str) -> None:
        worst, share = max(check.errors(CASES / case, self.folder).items(), key=lambda item: item[1])
        assert share <= 1, f"{worst} is off by {share:.3g} tolerances"

    def assert_gives(self, losses: list[float], weights: Arrays) -> None:
        np.testing.assert_allclose(self.losses, losses, rtol=1e-4)
        found = self.weights
        assert found.keys() == weights.keys()
        for name, values in weights.items():
            np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=1e-5, err_msg=name)


def attempt(job: Path, folder: Path, *overrides: str, ranks: int | None = None) -> Run:
    """Unless an override says otherwise it starts afresh, and pins a strategy under which no rank idles."""
    pinned = ["output.resume=false", *(["parallel.strategy=data"] if ranks else [])]
    return Run(folder, swingle("train", job, f"output.dir={folder}", *pinned, *overrides, ranks=ranks))


def train(job: Path, folder: Path, *overrides: str, ranks: int | None = None) -> Run:
    run = attempt(job, folder, *overrides, ranks=ranks)
    run.result.assert_done()
    return run
