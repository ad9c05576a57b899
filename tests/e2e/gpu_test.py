"""Training on the stand-in's GPUs: the answers, and what the driver and the libraries were asked for."""

import json
import re
from dataclasses import replace
from pathlib import Path

import harness
import numpy as np
import pytest
import stand_in
import tiny
from harness import CASES, GPT, SMALL_GPT, Run, Word, read_tensors, unmeasured_ranks, write_tensors
from onnx import helper
from stand_in import CPU, GPU, Rank, attempt, by_default, direct, gpu, hiding, swingle, train

MLP, RESNET = CASES / "mlp" / "job.yaml", CASES / "resnet" / "job.yaml"
BF16 = "train.precision=bf16"
AGAINST_FP32, BETWEEN_PLANS = 2**-7, 2**-10  # as in precision_test.py
# Heads of 8 features and no dropout, which cuDNN takes.
PLAIN_GPT = (*SMALL_GPT, "model.builtin.width=16", "model.builtin.dropout=0")
RELU_MLP = (*SMALL_GPT, "model.builtin={name: mlp, widths: [12, 20, 16, 5], activation: relu}")
TIMINGS = ["late", "early"]


def on_the_cpu(job: Path, folder: Path, *overrides: str) -> Run:
    return harness.train(job, folder / "cpu", "devices.use=[cpu]", *overrides)


def assert_equals_the_cpu(
    job: Path, folder: Path, *overrides: str, on: tuple[Rank, ...] = (GPU,)
) -> stand_in.CountedRun:
    expected, run = on_the_cpu(job, folder, *overrides), train(job, folder / "gpu", *overrides, on=on)
    run.assert_gives(expected.losses, expected.weights)
    return run


def cards_of(run: Run) -> list[str | None]:
    return [rank.get("gpu") for rank in run.json("summary.json")["ranks"]]


def ranks_of(ways: str, timing: str = "late") -> list[Rank]:
    """c is a CPU, s a GPU whose messages are staged, and d one whose MPI takes its pointers."""
    kinds = {"c": CPU, "s": gpu(STAND_IN_TIMING=timing), "d": direct(STAND_IN_TIMING=timing)}
    return [kinds[way] for way in ways]


def assert_ways(run: stand_in.CountedRun, ways: str) -> None:
    assert [bool(own.get("device_messages")) for own in run.counts] == [way == "d" for way in ways]


# Several ranks


@pytest.mark.parametrize("timing", TIMINGS)
@pytest.mark.parametrize("ways", ["s", "ss", "dd", "dc", "csd", "ddd", "dsdcd"])
def test_batch_norm_and_gradients_cross_ranks_either_way(tmp_path: Path, ways: str, timing: str) -> None:
    run = train(RESNET, tmp_path, on=ranks_of(ways, timing))
    run.assert_equals_pytorch("resnet")
    assert_ways(run, ways)


def test_direct_mpi_can_be_turned_off(tmp_path: Path) -> None:
    run = train(MLP, tmp_path, on=[direct("devices.direct_mpi=false"), direct()])
    run.assert_equals_pytorch("mlp")
    assert_ways(run, "sd")


@pytest.mark.parametrize(("ways", "timing"), [("ss", "late"), ("sdc", "early"), ("ddd", "late")])
def test_gradients_in_several_buckets(tmp_path: Path, ways: str, timing: str) -> None:
    wide = "model.builtin={name: mlp, widths: [1100, 1000, 3], activation: tanh}"
    job = (*SMALL_GPT, wide, "optimizer.clip_norm=1", "train.steps=3")
    assert_ways(assert_equals_the_cpu(GPT, tmp_path, *job, on=tuple(ranks_of(ways, timing))), ways)


@pytest.mark.parametrize(("ways", "shares"), [("ss", [0, 7]), ("dd", [7, 0]), ("cds", [0, 2, 5])])
def test_a_rank_with_no_samples(tmp_path: Path, ways: str, shares: list[int]) -> None:
    run = train(RESNET, tmp_path, f"parallel.shares={shares}", on=ranks_of(ways))
    run.assert_equals_pytorch("resnet")
    assert run.shares == shares


@pytest.mark.parametrize("pin", ["auto", "[0, idle]"])
def test_a_rank_that_idles_leaves_the_card_alone(tmp_path: Path, pin: str) -> None:
    job = tiny.Job(tiny.mixer())
    placing = ("parallel.strategy=auto", "parallel.stages=1", f"parallel.ranks={pin}")
    run = attempt(job.save(tmp_path), tmp_path / "run", *placing, on=[GPU, by_default("cpu")])
    run.result.assert_done()
    run.assert_gives(*job.reference())
    assert sorted(run.shares) == [0, 7]
    assert run.of_ranks("idle") == [not share for share in run.shares]
    assert bool(run.counts[0]["kernel_launches"]) == bool(run.shares[0])
    assert not any(run.counts[1].values())


def test_a_cpu_beside_a_gpu_takes_the_share_that_timings_give_it(tmp_path: Path) -> None:
    run = train(MLP, tmp_path, "parallel.strategy=data", on=[CPU, GPU])
    run.assert_equals_pytorch("mlp")
    assert (sum(run.shares), run.json("summary.json")["predicted_from"]) == (7, "timings")


# A step


@pytest.mark.parametrize("timing", TIMINGS)
@pytest.mark.parametrize("ways", ["s", "ds"])
def test_dropout_micro_batches_and_evaluation_equal_the_cpus(tmp_path: Path, ways: str, timing: str) -> None:
    job = (*SMALL_GPT, "data.samples=24", "data.eval={fraction: 0.5, every: 1}")
    whole = on_the_cpu(GPT, tmp_path, *job)
    cut = train(GPT, tmp_path / "gpu", *job, "parallel.micro_batches=3", on=ranks_of(ways, timing))
    cut.assert_gives(whole.losses, whole.weights)
    assert cut.of_ranks("micro_batches") == [3] * len(ways)
    for key in ("eval_loss", "eval_accuracy"):
        assert [row[key] for row in cut.metrics] == pytest.approx(
            [row[key] for row in whole.metrics], rel=1e-5
        )


def test_a_recompute_budget_is_met(tmp_path: Path) -> None:
    job = (*SMALL_GPT, "model.builtin.depth=3")
    plain = assert_equals_the_cpu(GPT, tmp_path, *job)
    lean = train(GPT, tmp_path / "lean", *job, "recompute.budget=60%")
    lean.assert_gives(plain.losses, plain.weights)
    assert lean.of_ranks("activation_bytes")[0] <= 0.6 * plain.of_ranks("activation_bytes")[0]
    assert lean.total("peak_device_bytes") < plain.total("peak_device_bytes")


@pytest.mark.parametrize("ways", ["s", "sd"])
def test_later_steps_only_replay_graphs_and_upload_pinned_samples(tmp_path: Path, ways: str) -> None:
    """Three epochs, each with a short batch, have run and captured every program."""
    job = tiny.Job().save(tmp_path)
    few, many = (train(job, tmp_path / str(n), f"train.steps={n}", on=ranks_of(ways)) for n in (9, 15))
    for before, after in zip(few.counts, many.counts, strict=True):
        added = {key: after[key] - before[key] for key in after}
        assert added["graph_launches"] >= 6
        assert added["side_stream_copies"] >= 6 * 2  # the input and the target
        for key in ("captures", "allocations", "pageable_uploads", "pageable_downloads", "peak_device_bytes"):
            assert added[key] == 0, key
        assert after["allocations_after_graph_launch"] == 0
    if ways == "s":  # the norm and the update are one launch each, which needs no graph
        assert many.total("kernel_launches") - few.total("kernel_launches") == 6 * 2
    for reported, own in zip(many.of_ranks("peak_bytes"), many.counts, strict=True):
        assert reported == pytest.approx(own["peak_device_bytes"], abs=16)  # an empty buffer takes a byte


def test_without_atomic_add_a_run_repeats_bit_for_bit(tmp_path: Path) -> None:
    job = (*SMALL_GPT, "model.builtin.vocab=5", "train={steps: 2, batch: 64}", "data.samples=64")

    def outcomes(*overrides: str) -> set[tuple[tuple[float, ...], bytes]]:
        found = set()
        for order in ("ascending", "descending", "shuffled"):
            run = train(GPT, tmp_path / order, *job, *overrides, on=[gpu(STAND_IN_ORDER=order)])
            found.add((tuple(run.losses), (run.folder / "weights.safetensors").read_bytes()))
        return found

    assert len(outcomes()) > 1
    assert len(outcomes("fusion.disable_pass=highlevelopt2.atomic_add")) == 1


@pytest.mark.parametrize("ways", ["s", "cd"])
def test_a_loss_that_is_not_finite_stops_the_run(tmp_path: Path, ways: str) -> None:
    job = tiny.Job(tiny.Network(helper.make_node("Mul", ["h", "h"], ["m"])))
    job.x[16] = 3e38  # overflows in step 3, on the last rank
    run = attempt(job.save(tmp_path), tmp_path / "run", on=ranks_of(ways))
    run.result.assert_failed(1, "step 3", "loss", "optimizer.lr")
    assert len(run.losses) == 2
    assert not (run.folder / "weights.safetensors").exists()


# The libraries


@pytest.mark.parametrize(
    ("job", "epilogues"),
    [(RELU_MLP, {"bias", "relu"}), (SMALL_GPT, {"bias", "addend"})],
    ids=["mlp", "gpt"],
)
def test_epilogues_are_used_unless_declined(
    tmp_path: Path, job: tuple[str, ...], epilogues: set[str]
) -> None:
    def used(run: stand_in.CountedRun) -> set[str]:
        return {name for name in ("bias", "relu", "addend") if run.total(f"products_with_{name}")}

    run = assert_equals_the_cpu(GPT, tmp_path, *job)
    assert used(run) >= epilogues
    declined = train(GPT, tmp_path / "declined", *job, on=[gpu(STAND_IN_DECLINE="epilogue")])
    declined.assert_gives(run.losses, run.weights)
    assert used(declined) <= {"addend"}
    assert declined.total("kernel_launches") > run.total("kernel_launches")


@pytest.mark.parametrize("name", ["gpt", "llama"])
def test_bf16_attention_is_cudnns_unless_declined(tmp_path: Path, name: str) -> None:
    job = (*PLAIN_GPT, f"model.builtin.name={name}", "model.builtin.hidden=24", BF16)
    expected, run = on_the_cpu(GPT, tmp_path, *job), train(GPT, tmp_path / "cudnn", *job)
    assert run.total("attentions") == 3 * len(run.losses)  # the backward kernel calls the forward one again
    assert run.json("summary.json")["arithmetic"] == "bf16"
    np.testing.assert_allclose(run.losses, expected.losses, rtol=BETWEEN_PLANS)
    declining = gpu(STAND_IN_DECLINE="attention,epilogue")
    for rank in declining, gpu(LD_LIBRARY_PATH=hiding(tmp_path, "libcudnn.so.9")):
        own = train(GPT, tmp_path / "own", *job, on=[rank])
        assert own.total("attentions") == 0
        np.testing.assert_allclose(own.losses, expected.losses, rtol=BETWEEN_PLANS)


@pytest.mark.parametrize("case", ["mlp", "gpt_script", "hf_bert", "hf_llama", "resnet"])
def test_bf16_follows_the_cpus(tmp_path: Path, case: str) -> None:
    job = CASES / case / "job.yaml"
    expected, run = on_the_cpu(job, tmp_path, BF16), train(job, tmp_path / "gpu", BF16)
    rounded_by_cudnn = run.total("convolutions") or run.total("attentions")
    np.testing.assert_allclose(
        run.losses, expected.losses, rtol=AGAINST_FP32 if rounded_by_cudnn else BETWEEN_PLANS
    )


def test_tf32_is_used_only_when_asked_for(tmp_path: Path) -> None:
    exact, rounded = train(RESNET, tmp_path / "fp32"), train(RESNET, tmp_path / "tf32", "train.tf32=true")
    for kind in ("products", "convolutions"):
        assert exact.total(f"tf32_{kind}") == 0
        assert rounded.total(f"tf32_{kind}") == rounded.total(kind) > 0
    assert [run.json("summary.json")["arithmetic"] for run in (exact, rounded)] == ["fp32", "tf32"]
    assert rounded.losses != exact.losses
    np.testing.assert_allclose(rounded.losses, exact.losses, rtol=AGAINST_FP32 / 4)  # two more bits
    assert not rounded.result.notes
    assert ["no effect" in note for note in on_the_cpu(MLP, tmp_path, "train.tf32=true").result.notes] == [
        True
    ]


def test_only_convolutions_need_cudnn(tmp_path: Path) -> None:
    lacking = gpu(LD_LIBRARY_PATH=hiding(tmp_path, "libcudnn.so.9"))
    train(MLP, tmp_path / "mlp", on=[lacking]).assert_equals_pytorch("mlp")
    for ranks, reason in [
        ([lacking], "cuDNN 9 does not load"),
        ([CPU, lacking], "cuDNN 9 does not load"),
        ([gpu(STAND_IN_DECLINE="convolution")], "cuDNN has no"),
    ]:
        run = attempt(RESNET, tmp_path / "run", on=ranks)
        run.result.assert_failed(2, "Conv", reason)
        assert not run.folder.exists()


# The other commands


def test_run_uses_the_gpu(tmp_path: Path) -> None:
    network, x = tiny.batch_normed(), tiny.features()
    network.save(tmp_path / "model.onnx")
    write_tensors(tmp_path / "in", {"x": x})
    files: list[Word] = [tmp_path / "model.onnx", "--inputs", tmp_path / "in", "--outputs", tmp_path / "out"]
    for ranks in [by_default("cuda")], [gpu(STAND_IN_TIMING="early"), GPU]:
        result, counts = swingle("run", *files, on=ranks)
        result.assert_done()
        assert counts[0]["products"] == 2
        found = read_tensors(tmp_path / "out")["y"]
        np.testing.assert_allclose(found, network(network.start(), x), rtol=1e-4, atol=1e-5)
        (tmp_path / "out").unlink()
    swingle("run", *files, on=[gpu(STAND_IN_MEMORY=256)])[0].assert_failed(
        2, "does not fit", "devices.use=[cpu]"
    )
    assert not (tmp_path / "out").exists()


def test_plan_tells_what_training_does(tmp_path: Path) -> None:
    job = (*SMALL_GPT, "recompute.budget=80%")
    summary = train(GPT, tmp_path, *job).json("summary.json")
    with_card, counts = swingle("plan", GPT, "--json", *job)
    with_card.assert_done()
    timed = json.loads(with_card.stdout)
    assert counts[0]["kernel_launches"] > 0
    assert (timed["predicted_from"], timed["kernels"]) == ("timings", summary["kernels"])
    assert unmeasured_ranks(timed) == unmeasured_ranks(summary)

    for_target = ("plan", GPT, "--json", "--target", "sm_90", *job)
    beside_card, counts = swingle(*for_target)
    assert not counts[0].get("allocations")
    for result in beside_card, harness.swingle(*for_target):
        result.assert_done()
        planned = json.loads(result.stdout)
        measured = dict.fromkeys(("peak_bytes", "busy_ms", "pipeline_ms", "sum_ms"))
        assert [measured | planned["ranks"][0]] == [
            rank | measured | {"gpu": "sm_90"} for rank in summary["ranks"]
        ]
        assert all(planned[key] == summary[key] for key in ("kernels", "predicted_step_ms"))
    assert "cuda (Stand-in sm_90)" in swingle("plan", GPT, *job)[0].stdout


def test_topo_shows_which_rank_gets_which_card() -> None:
    result, _ = swingle("topo", on=[by_default("cuda", STAND_IN_GPUS="80,75,90")] * 2)
    result.assert_done()
    rows = [re.split(r"  +", line.strip()) for line in result.stdout.splitlines() if "Stand-in" in line]
    assert [(row[0], row[2], row[4], row[6]) for row in rows] == [
        ("0", "0000:1a:00.0", "sm_80", "this rank's"),
        ("0", "0000:1c:00.0", "sm_90", "usable"),
        ("1", "0000:1a:00.0", "sm_80", "usable"),
        ("1", "0000:1c:00.0", "sm_90", "this rank's"),
    ]


@pytest.mark.parametrize("ways", ["s", "ds"])
def test_a_profile_times_each_launch(tmp_path: Path, ways: str) -> None:
    run = train(MLP, tmp_path, "output.profile=true", on=ranks_of(ways))
    run.assert_equals_pytorch("mlp")
    profile = (tmp_path / "profile.txt").read_text()
    launches = re.findall(r"^ *[\d.]+ .* (?:forward|input_grad|weight_grad|update) ", profile, re.MULTILINE)
    assert len(launches) == run.json("plan.json")["kernels"][0]
    assert run.counts[0]["graph_launches"] == 0


def compiled_and_tuned(run: Run) -> tuple[int, int]:
    summary = run.json("summary.json")
    return summary["compiled_kernels"], summary["tuned_kernels"]


@pytest.mark.parametrize("job", [SMALL_GPT, (*PLAIN_GPT, BF16)], ids=["fp32", "bf16"])
def test_tuning_keeps_the_answer_and_is_not_repeated(tmp_path: Path, job: tuple[str, ...]) -> None:
    tuned = (*job, "fusion.online_tuning=1", f"fusion.repository_path={tmp_path / 'kernels'}")
    harness.swingle("compile", GPT, "--target", "sm_90", *tuned).assert_done()
    first, again = train(GPT, tmp_path / "first", *tuned), train(GPT, tmp_path / "again", *tuned)
    assert compiled_and_tuned(first)[0] == 0 < compiled_and_tuned(first)[1]
    assert compiled_and_tuned(again) == (0, 0)
    expected = on_the_cpu(GPT, tmp_path, *job)
    for run in first, again:
        if BF16 in job:
            np.testing.assert_allclose(run.losses, expected.losses, rtol=BETWEEN_PLANS)
        else:
            run.assert_gives(expected.losses, expected.weights)


def test_the_widest_tuning_keeps_the_answer(tmp_path: Path) -> None:
    run = train(
        RESNET, tmp_path / "run", "fusion.online_tuning=3", f"fusion.repository_path={tmp_path / 'kernels'}"
    )
    run.assert_equals_pytorch("resnet")
    assert compiled_and_tuned(run)[1] > 0


@pytest.mark.parametrize(
    "ranks",
    [[GPU], [gpu(STAND_IN_DECLINE="attention,epilogue")], [GPU, GPU], [direct(), direct()]],
    ids=["one", "declined", "staged", "direct"],
)
def test_compile_for_a_target_leaves_nothing_to_compile(tmp_path: Path, ranks: list[Rank]) -> None:
    """The job has a short batch and an evaluation."""
    job = (*PLAIN_GPT, BF16, "data.samples=16", "data.eval.fraction=0.25", "parallel.strategy=data")
    job = (*job, f"fusion.repository_path={tmp_path / 'kernels'}")
    harness.swingle("compile", GPT, "--target=sm_90", *job, ranks=len(ranks)).assert_done()
    assert {path.suffix for path in (tmp_path / "kernels").glob("*/*/*")} == {".ptx"}
    assert compiled_and_tuned(train(GPT, tmp_path / "run", *job, on=ranks)) == (0, 0)


@pytest.mark.parametrize("command", ["compile", "plan"])
def test_a_bad_target(command: str) -> None:
    for name in ["sm_75", "sm_", "sm_9x", "sm_-90", "sm_1000", "90", "avx2"]:
        harness.swingle(command, MLP, "--target", name).assert_failed(2, f"'{name}'", "sm_80")
    harness.swingle(command, MLP, "--target=sm_90", "devices.use=[cpu]", ranks=2).assert_failed(
        2, "devices.use", "--target"
    )


# Choosing a device


@pytest.mark.parametrize(("card", "code"), [(80, "sm_80"), (86, "sm_80"), (89, "sm_89"), (100, "sm_90")])
def test_a_card_gets_the_newest_code_that_it_runs(tmp_path: Path, card: int, code: str) -> None:
    job = (*SMALL_GPT, BF16, f"fusion.repository_path={tmp_path / 'kernels'}")
    harness.swingle("compile", GPT, f"--target=sm_{card}", *job).assert_done()
    run = train(GPT, tmp_path / "run", *job, on=[gpu(STAND_IN_GPUS=card)])
    assert cards_of(run) == [f"Stand-in sm_{card}"]
    assert compiled_and_tuned(run) == (0, 0)
    assert [path.name for path in (tmp_path / "kernels").glob("*/*")] == [code]
    np.testing.assert_allclose(
        run.losses, on_the_cpu(GPT, tmp_path, *SMALL_GPT, BF16).losses, rtol=BETWEEN_PLANS
    )


def test_the_oldest_driver_serves(tmp_path: Path) -> None:
    train(MLP, tmp_path, on=[gpu(STAND_IN_DRIVER_VERSION=12010)]).assert_equals_pytorch("mlp")


@pytest.mark.parametrize(
    ("visible", "cards"),
    [
        (["1"], [89]),
        (["GPU-5a5a5a02"], [90]),
        (["2,0", "2,0", "2,0"], [90, 80, None]),
        (["0,1", "0"], [89, 80]),
    ],
)
def test_visible_devices_limit_the_choice(
    tmp_path: Path, visible: list[str], cards: list[int | None]
) -> None:
    ranks = [
        by_default("cuda" if card else "cpu", STAND_IN_GPUS="80,89,90", CUDA_VISIBLE_DEVICES=own)
        for own, card in zip(visible, cards, strict=True)
    ]
    run = train(MLP, tmp_path, on=ranks)
    run.assert_equals_pytorch("mlp")
    assert cards_of(run) == [card and f"Stand-in sm_{card}" for card in cards]
    assert not run.result.notes


OBSTACLES: dict[str, tuple[list[str], dict[str, object], str]] = {
    "no_driver": (["libcuda.so.1"], {}, "driver does not load"),
    "old_driver": ([], {"STAND_IN_DRIVER_VERSION": 12000}, "version 530"),
    "old_card": ([], {"STAND_IN_GPUS": 75}, "compute capability 7.5"),
    "no_cublas": (["libcublasLt.so.12", "libcublasLt.so.13"], {}, "cuBLASLt does not load"),
    "all_hidden": ([], {"CUDA_VISIBLE_DEVICES": ""}, "CUDA_VISIBLE_DEVICES=''"),
    "wrong_index": ([], {"CUDA_VISIBLE_DEVICES": 3}, "CUDA_VISIBLE_DEVICES='3'"),
}


@pytest.mark.parametrize("name", OBSTACLES)
def test_no_usable_gpu_is_refused_or_the_cpu_trains_and_says_so(tmp_path: Path, name: str) -> None:
    hidden, settings, reason = OBSTACLES[name]
    environment = settings | {"LD_LIBRARY_PATH": hiding(tmp_path, *hidden)}
    refused = attempt(MLP, tmp_path / "run", on=[CPU, gpu(**environment), gpu(**environment)])
    refused.result.assert_failed(2, "devices.use", "no usable GPU", reason)
    assert not refused.folder.exists()

    run = train(MLP, tmp_path / "run", on=[by_default("cpu", **environment)] * 2)
    run.assert_equals_pytorch("mlp")
    assert re.search(
        rf"^devices: cpu on 2 ranks \(no usable GPU: .*{re.escape(reason)}", run.result.stdout, re.MULTILINE
    )
    if name != "no_driver":  # which draws a note only if this machine's bus has a GPU
        assert [reason in note for note in run.result.notes] == [True] * (name != "all_hidden")


# Memory


def test_a_job_that_cannot_fit_is_refused_before_any_allocation(tmp_path: Path) -> None:
    run = attempt(MLP, tmp_path / "run", on=[gpu(STAND_IN_MEMORY=16384)])
    run.result.assert_failed(2, "fits nowhere", "short on rank 0", "needs", "has 15KiB", "more ranks")
    assert run.total("allocations") == 0
    assert not run.folder.exists()


@pytest.mark.parametrize("ways", ["s", "cs", "dd"])
def test_memory_may_run_out_at_any_allocation(tmp_path: Path, ways: str) -> None:
    """Each rank has its own card, and only the last one's is small."""
    *others, last = (
        replace(rank, environment=rank.environment | {"STAND_IN_GPUS": "90,90"}) for rank in ranks_of(ways)
    )
    roomy = train(MLP, tmp_path / "roomy", on=[*others, last])
    planned, peak = roomy.of_ranks("planned_bytes")[-1], roomy.counts[-1]["peak_device_bytes"]

    def with_memory(size: int) -> list[Rank]:
        return [*others, gpu(**last.environment, STAND_IN_MEMORY=size)]

    least = planned * 16 // 15 + 1  # a plan leaves a sixteenth of the card to the driver
    assert least < peak
    for size in np.linspace(least, peak - 1, 3 if others else 12, dtype=int):
        run = attempt(MLP, tmp_path / "run", on=with_memory(size))
        run.result.assert_failed(2, "does not fit", "cannot allocate", "devices.memory_limit")
        assert not run.folder.exists()
    train(MLP, tmp_path / "run", on=with_memory(peak)).assert_equals_pytorch("mlp")
