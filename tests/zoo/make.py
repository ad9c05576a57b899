"""Exports the architectures as cases: make.py FOLDER [GLOB...]. Cases that are there already stay."""

import argparse
import fnmatch
import logging
import sys
import warnings
from pathlib import Path

import from_pytorch
import from_torchvision
import from_transformers
import torch
from casebook import write_case


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("globs", nargs="*", default=["*"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    failures = 0
    for stem, case in (from_pytorch.CASES | from_torchvision.CASES | from_transformers.CASES).items():
        for exporter in case.exporters:
            name = stem if exporter == "dynamo" else f"{stem}_{exporter}"
            folder = arguments.folder / name
            if (folder / "expected.json").exists() or not any(
                fnmatch.fnmatch(name, g) for g in arguments.globs
            ):
                continue
            try:
                share = write_case(case, exporter, folder)
                print(f"{name}: PyTorch in float32 uses {share:.2g} of the tolerance", flush=True)
            except Exception as error:  # the exporters raise all kinds
                failures += 1
                print(f"{name}: FAILED: {error.__cause__ or error!r:.300}", flush=True)
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
