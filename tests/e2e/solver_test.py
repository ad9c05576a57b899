"""examples/solver, which uses the shared library."""

import re
from pathlib import Path

from harness import MPIRUN, ROOT, SWINGLE, execute, read_tensors

BURGERS = Path(SWINGLE).parent / "tests" / "solver" / "burgers"


def test_the_surrogate_learns_on_three_ranks(tmp_path: Path) -> None:
    weights = tmp_path / "surrogate.safetensors"
    result = execute([*MPIRUN, "-n", "3", BURGERS, ROOT / "examples" / "solver" / "job.yaml", weights])
    result.assert_done()
    errors = [float(text) for text in re.findall(r"error on a new wave (\S+)", result.stdout)]
    assert len(errors) == 6 and errors[0] > 0.5 and errors[-1] < 0.05, result.stdout
    assert sum(values.size for values in read_tensors(weights).values()) == 18 * 64 + 65 * 64 + 65
