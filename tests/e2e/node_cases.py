"""Runs ONNX's node tests through `swingle run`. Each must pass, or be refused with exit status 2.

    node_cases.py debian [GLOB...]     those of Debian's libonnx-testdata
    node_cases.py package [GLOB...]    those of the onnx package that this Python imports

The cases are read where they are installed, and converted once into a folder under XDG_CACHE_HOME.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import harness
import numpy as np
import onnx
from onnx import numpy_helper

DEBIAN = Path("/usr/share/libonnx-testdata/data/node")
RANDOM_OPS = ("Bernoulli", "Multinomial", "Random")  # prefixes
BF16_RTOL = 2**-6  # as in ONNX's own runner


@dataclass(frozen=True)
class Case:
    name: str
    model: onnx.ModelProto
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    rtol: float = 1e-3
    atol: float = 1e-7


def debian_values(folder: Path, kind: str, ports: Sequence[onnx.ValueInfoProto]) -> list[Any]:
    paths = sorted((folder / "test_data_set_0").glob(f"{kind}_*.pb"), key=lambda path: (len(path.name), path))
    return [
        onnx.load_tensor(str(path)) if port.type.HasField("tensor_type") else None
        for path, port in zip(paths, ports, strict=False)
    ]


def debian_cases() -> Iterator[Case]:
    for folder in sorted(DEBIAN.iterdir()):
        model = onnx.load(str(folder / "model.onnx"))
        inputs = debian_values(folder, "input", model.graph.input)
        outputs = debian_values(folder, "output", model.graph.output)
        own = folder / "data.json"
        yield Case(folder.name, model, inputs, outputs, **json.loads(own.read_text()) if own.exists() else {})


def package_cases() -> Iterator[Case]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    for case in cases:
        yield Case(case.name, case.model, *case.data_sets[0], case.rtol, case.atol)


def storable(port: onnx.ValueInfoProto, value: Any) -> np.ndarray | None:
    """None for a sequence, an optional, or an element type that harness.DTYPES lacks."""
    if not port.type.HasField("tensor_type"):
        return None
    array = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    if port.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16 and array.itemsize == 2:
        return array.view(harness.BF16)
    return array if array.dtype in harness.DTYPES.values() else None


def draws_random_numbers(case: Case, inputs: dict[str, Any]) -> bool:
    def drops(node: onnx.NodeProto) -> bool:
        return node.op_type == "Dropout" and len(node.input) == 3 and all(inputs[n] for n in node.input[1:])

    return any(node.op_type.startswith(RANDOM_OPS) or drops(node) for node in case.model.graph.node)


def convert(case: Case, folder: Path) -> None:
    """A case that is left out gets an empty folder."""
    folder.mkdir(exist_ok=True)
    graph = case.model.graph
    inputs, outputs = (
        {port.name: storable(port, value) for port, value in zip(ports, values, strict=False)}
        for ports, values in ((graph.input, case.inputs), (graph.output, case.outputs))
    )
    if any(array is None for array in [*inputs.values(), *outputs.values()]):
        return
    if draws_random_numbers(case, inputs):
        return
    onnx.save(case.model, str(folder / "model.onnx"))
    harness.write_tensors(folder / "inputs.safetensors", inputs)
    harness.write_tensors(folder / "expected.safetensors", outputs)
    (folder / "tolerances.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))


def converted(suite: str) -> Path:
    name = "debian" if suite == "debian" else f"onnx-{onnx.__version__}"
    root = Path(os.environ.get("XDG_CACHE_HOME", harness.CACHE)) / "node-cases" / name
    if not root.exists():
        partial = root.with_name(f"{name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        for case in debian_cases() if suite == "debian" else package_cases():
            convert(case, partial / case.name)
        partial.rename(root)
    return root


def compare(found: np.ndarray, expected: np.ndarray, rtol: float, atol: float) -> None:
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), (
        f"it is {found.dtype}{found.shape}, expected {expected.dtype}{expected.shape}"
    )
    if expected.dtype == harness.BF16:
        found, expected = (
            (array["bits"].ravel().astype(np.uint32) << np.uint32(16)).view(np.float32)
            for array in (found, expected)
        )
        rtol = max(rtol, BF16_RTOL)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=rtol, atol=atol)
    else:
        np.testing.assert_array_equal(found, expected)


def judge(folder: Path, outputs: Path) -> tuple[str, str]:
    """The verdict, and its reason."""
    model = folder / "model.onnx"
    if not model.exists():
        return "left out", ""
    outputs.unlink(missing_ok=True)
    inputs = folder / "inputs.safetensors"
    result = harness.swingle("run", model, "--inputs", inputs, "--outputs", outputs, "devices.threads=1")
    if result.status != 0:
        reason = result.stderr.strip().removeprefix(f"swingle: {model}: ")
        return ("refused", reason) if result.status == 2 else ("crashed", f"{result.status}: {reason}")
    found = harness.read_tensors(outputs)
    tolerances = json.loads((folder / "tolerances.json").read_text())
    for name, expected in harness.read_tensors(folder / "expected.safetensors").items():
        try:
            compare(found[name], expected, **tolerances)
        except AssertionError as error:
            return "wrong", f"{name}: {' '.join(str(error).split())}"
    return "passed", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=["debian", "package"])
    parser.add_argument("globs", nargs="*", default=["*"], help="of the names without test_, such as 'conv*'")
    parser.add_argument("--at-least", type=int, default=0, help="fail if fewer pass")
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for folder in sorted(converted(arguments.suite).iterdir()):
            name = folder.name.removeprefix("test_")
            if any(fnmatch(name, glob) for glob in arguments.globs):
                verdict, reason = judge(folder, Path(scratch) / "outputs.safetensors")
                counts[verdict] += 1
                if reason:
                    print(f"{verdict} {name}: {reason[:400]}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    return int(counts["wrong"] + counts["crashed"] > 0 or counts["passed"] < arguments.at_least)


if __name__ == "__main__":
    sys.exit(main())
