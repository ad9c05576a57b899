"""A few of the architectures in tests/zoo give PyTorch's answer, however they are placed."""

import os

import pytest
from harness import CASES
from verify import CHECKS


@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.parametrize("case", sorted((CASES / "zoo").iterdir()), ids=lambda case: case.name)
def test_architecture(tmp_path, case, name):
    if name == "sm_90" and not os.environ.get("PTXAS"):
        pytest.skip("there is no ptxas to assemble the kernels")
    CHECKS[name](case, tmp_path)
