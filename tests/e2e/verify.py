"""Checks cases against PyTorch: verify.py CASE... Needs no PyTorch, and keeps its runs in CASE/runs."""

import argparse
import os
import shutil
import sys
from pathlib import Path

import check
import stand_in
from harness import execute, swingle, train


def share_of_tolerance(case, run):
    worst, share = max(check.errors(case, run.folder).items(), key=lambda item: item[1])
    assert share <= 1, f"{worst} is off by {share:.3g} tolerances"
    return f"{share:.2g}"


def alone(case, folder):
    return share_of_tolerance(case, train(case / "job.yaml", folder))


def data(case, folder):
    run = train(case / "job.yaml", folder, "parallel.strategy=data", ranks=3)
    assert run.shares == [3, 2, 2], f"the shares are {run.shares}"
    return share_of_tolerance(case, run)


def pipeline(case, folder):
    run = train(case / "job.yaml", folder, "parallel.strategy=pipeline", "parallel.stages=3", ranks=3)
    assert sorted(run.of_ranks("stage")) == [0, 1, 2], f"the stages are {run.of_ranks('stage')}"
    return share_of_tolerance(case, run)


def gpu(case, folder):
    """On the stand-in."""
    return share_of_tolerance(case, stand_in.train(case / "job.yaml", folder))


def sm_90(case, folder):
    swingle(
        "compile", case / "job.yaml", "--target", "sm_90", f"fusion.repository_path={folder}"
    ).assert_done()
    kernels = list(folder.rglob("*.ptx"))
    assert kernels, "there are no kernels"
    for ptx in kernels:
        words = [
            os.environ.get("PTXAS") or "ptxas",
            "--warning-as-error",
            "-arch=sm_90",
            "-o",
            os.devnull,
            ptx,
        ]
        execute(words).assert_done()
    return f"{len(kernels)} kernels"


CHECKS = {function.__name__: function for function in (alone, data, pipeline, sm_90, gpu)}


def verify(case, names):
    """Prints a line: how much of the tolerance each run used, up to the first check that fails."""
    print(f"{case.name}:", end="")
    for name in names:
        folder = case / "runs" / name
        shutil.rmtree(folder, ignore_errors=True)
        try:
            print(f" {name} {CHECKS[name](case, folder)};", end="", flush=True)
        except AssertionError as error:
            print(f" {name} FAILED: {str(error).strip().splitlines()[0]}", flush=True)
            return False
    print(" ok", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--only", choices=CHECKS, action="append")
    arguments = parser.parse_args()
    passed = [verify(case, arguments.only or CHECKS) for case in arguments.cases]
    print(f"{sum(passed)} of {len(passed)} cases pass")
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
