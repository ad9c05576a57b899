"""Fusion's flags and dumps, and that no level and no single pass decides the answer."""

import functools
import re
from pathlib import Path

import pytest
from harness import CASES, GPT, attempt, swingle, train

PARITY_CASES = ["mlp", "surrogate", "gpt", "gpt_script", "llama", "resnet", "resnet_eval"]
MLP = CASES / "mlp" / "job.yaml"
DUMP = "fusion.dump_as_text=true"


@functools.cache
def listed_passes() -> dict[str, str]:
    """Each pass's name by its id."""
    result = swingle("plan", MLP, "--passes")
    result.assert_done()
    passes = dict(re.findall(r"^\W*(\d\.\d+)\W+([a-z]\w*\.\w+)", result.stdout, re.MULTILINE))
    assert len(passes) >= 16, result.stdout
    return passes


def dumped_passes(folder: Path) -> dict[str, str]:
    """The same, of the passes that left a dump."""
    names = (path.name for path in (folder / "graph_kernel").glob("*/*.ir"))
    found = (re.fullmatch(r"\d+_stage(\d)_([a-z]+\d?)_(\d+)_(\w+)\.ir", name) for name in names)
    return {f"{match[1]}.{match[3]}": f"{match[2]}.{match[4]}" for match in found if match}


def launches(folder: Path, *overrides: str) -> int:
    run = train(MLP, folder, *overrides)
    run.assert_equals_pytorch("mlp")
    return int(run.json("summary.json")["kernels"])


@pytest.mark.parametrize("level", [0, 1, 2, 3])
@pytest.mark.parametrize("case", PARITY_CASES)
def test_case_at_each_level(tmp_path: Path, case: str, level: int) -> None:
    train(CASES / case / "job.yaml", tmp_path, f"fusion.opt_level={level}").assert_equals_pytorch(case)


@pytest.mark.parametrize("case", PARITY_CASES)
def test_case_with_each_pass_disabled(tmp_path: Path, case: str) -> None:
    for name in listed_passes().values():
        print(name)
        flags = f"fusion.flags=--opt_level=3 --disable_pass={name}"
        train(CASES / case / "job.yaml", tmp_path / name, flags).assert_equals_pytorch(case)


@pytest.mark.parametrize("case", ["gpt", "resnet"])
def test_case_with_each_pass_alone(tmp_path: Path, case: str) -> None:
    for number in listed_passes():
        print(number)
        flags = f"fusion.flags=--opt_level=0 --enable_pass={number}"
        train(CASES / case / "job.yaml", tmp_path / number, flags).assert_equals_pytorch(case)


def test_an_explicit_level_beats_enabled(tmp_path: Path) -> None:
    unfused, fused = launches(tmp_path, "fusion.enabled=false"), launches(tmp_path)
    assert fused < unfused
    assert launches(tmp_path, "fusion={enabled: false, opt_level: 2}") == fused
    assert launches(tmp_path, "fusion.flags=--enabled --opt_level=0") == unfused


@pytest.mark.parametrize(
    "flags",
    [
        "--disable_expand_ops=ReLU,GeLU,SoftmaxCrossEntropyWithLogits",
        "--enable_expand_ops_only=LayerNormGrad",
        "--disable_cluster_ops=Mul",
        "--disable_cluster_ops=MatMul",
        "--enable_cluster_ops_only=Add,Mul,Reshape",
    ],
)
def test_op_lists_cost_launches(tmp_path: Path, flags: str) -> None:
    assert launches(tmp_path, f"fusion.flags={flags}") > launches(tmp_path)


def test_dumps_name_the_passes_that_ran(tmp_path: Path) -> None:
    train(MLP, tmp_path, DUMP, "fusion.flags=--opt_level=3 --disable_pass=2.5", ranks=2)
    left_out = {"highlevelopt1.cse", "highlevelopt1.insert_pad_ops", "highlevelopt2.atomic_add"}
    assert dumped_passes(tmp_path) == {
        id_: name for id_, name in listed_passes().items() if name not in left_out
    }
    (graph,) = (tmp_path / "graph_kernel").glob("01_train_*")
    (before,), (after,) = graph.glob("*_input.ir"), graph.glob("*_graph_kernel_expander.ir")
    assert "= cross_entropy" in before.read_text()
    assert "= cross_entropy" not in after.read_text()


def test_an_earlier_runs_dumps_move_away(tmp_path: Path) -> None:
    train(MLP, tmp_path, DUMP, "fusion.flags=--opt_level=0 --enable_pass=1.1,1.2")
    train(MLP, tmp_path)
    assert not (tmp_path / "graph_kernel").exists()
    assert dumped_passes(tmp_path / "earlier" / "1").keys() == {"1.1", "1.2"}


def test_settings_that_cannot_act_are_noted(tmp_path: Path) -> None:
    flags = "--enable_pass=highlevelopt2.atomic_add --enable_expand_ops_only=ReLU --disable_expand_ops=ReLU"
    notes = "\n".join(train(MLP, tmp_path, f"fusion.flags={flags}", ranks=2).result.notes)
    assert notes.count("atomic_add, which is for GPUs") == notes.count("replaces the whole list") == 1


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("fusion.flags=--opt_levle=3", "did you mean '--opt_level'?"),
        ("fusion.disable_pass=cluster.expander", "unknown pass"),
        ("fusion.disable_expand_ops=Sofmax", "did you mean softmax?"),
        ("fusion.flags=--enable_pass=1.1 --disable_pass=cluster.graph_kernel_expander", "also in"),
        ("recompute.budget=1", "budget"),
    ],
)
def test_bad_settings_write_nothing(tmp_path: Path, override: str, message: str) -> None:
    attempt(MLP, tmp_path / "run", DUMP, override).result.assert_failed(2, message)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "plan",
    [
        (),
        ("parallel.micro_batches=2",),
        # A searched cut follows timings, so the two runs might hold different layers.
        ("parallel.cuts=[13]", "parallel.strategy=pipeline", "parallel.micro_batches=2"),
    ],
)
def test_narrow_layers_over_many_rows_run_depth_first(tmp_path: Path, plan: tuple[str, ...]) -> None:
    job = (
        "model.builtin={name: mlp, widths: [5, 64, 64, 64, 64, 64, 3], activation: tanh}",
        "data.samples=20000",
        "optimizer={name: sgd, lr: 0.1}",
        "train={steps: 3, batch: 8501}",
        *plan,
    )
    ranks = 2 if "parallel.strategy=pipeline" in plan else None
    apart = train(GPT, tmp_path / "apart", *job, "fusion.disable_pass=[6.2]", ranks=ranks)
    joined = train(GPT, tmp_path / "joined", *job, ranks=ranks)
    joined.assert_gives(apart.losses, apart.weights)
    assert joined.json("summary.json")["kernels"] < apart.json("summary.json")["kernels"]
    for own, other in zip(
        joined.of_ranks("activation_bytes"), apart.of_ranks("activation_bytes"), strict=True
    ):
        assert own <= other
