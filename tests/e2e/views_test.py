"""What a run shows of itself: TensorBoard's events, trace.json and report.html."""

import json
import signal
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import stand_in
import tiny
from harness import CASES, GPT, PATIENCE, SMALL_GPT, Run, attempt, command, execute, finish, started, train
from views import Event, charts_of, read_report, read_scalars, read_trace, text_of

TRACE, RESUME = "output.trace=true", "output.resume=auto"
PIPELINE = ("parallel.strategy=pipeline", "parallel.micro_batches=3")
STEP_CHARTS = {
    "Timeline of step",
    "Predicted against measured",
    "Activations over step",
    "Each rank's memory",
}


def evaluated(folder: Path) -> str:
    return f"data.eval={{inputs: {{x: {folder}/x.npy}}, target: {folder}/target.npy, every: 2}}"


def steps_of(spans: list[Event], rank: int = 0) -> list[int]:
    return [span["args"]["step"] for span in spans if span["cat"] == "step" and span["pid"] == rank]


def assert_shows_everything(run: Run) -> list[Event]:
    """Returns the trace's spans. The first step has a full batch."""
    spans, page = read_trace(run.folder), read_report(run.folder)
    ranks = run.json("summary.json")["ranks"]
    kernels = Counter(span["pid"] for span in spans if span["cat"] == "kernel" and span["args"]["step"] == 1)
    assert [kernels[rank] for rank in range(len(ranks))] == run.json("plan.json")["kernels"]
    assert {span["pid"] for span in spans} == set(range(len(ranks)))
    charts = charts_of(page)
    assert charts.keys() >= {"Loss", "Step time", *STEP_CHARTS}
    for number, rank in enumerate(ranks):
        assert steps_of(spans, number) == ([] if rank["idle"] else [row["step"] for row in run.metrics])
        assert (f"rank {number}" in text_of(charts["Timeline of step"])) != rank["idle"]
        assert (rank["busy_ms"] > 0) != rank["idle"]
    assert len(page.findall(".//tr")) > 3
    return spans


def assert_share_a_clock(spans: list[Event], error: float) -> None:
    """No rank leaves a sum before all have entered it. The error is in microseconds."""
    sums = [span for span in spans if span["name"] == "wait for the loss's sum" and span["args"]["step"] == 2]
    assert max(span["ts"] for span in sums) <= min(span["ts"] + span["dur"] for span in sums) + error


def test_events_have_each_step_once_after_a_resume(tmp_path: Path) -> None:
    job = tiny.Job(optimizer={"name": "sgd", "lr": 0.1, "warmup_steps": 4}, steps=3).save(tmp_path)
    folder, events = tmp_path / "run", tmp_path / "run" / "events.out.tfevents.swingle"
    train(job, folder, evaluated(tmp_path))
    further = train(job, tmp_path / "further", evaluated(tmp_path), "train.steps=5")
    events.write_bytes((further.folder / events.name).read_bytes()[:-3])  # as a kill in step 5 leaves it
    run = train(job, folder, evaluated(tmp_path), "train.steps=6", RESUME)
    scalars = read_scalars(folder)
    assert scalars["train/loss"] == [(row["step"], np.float32(row["loss"])) for row in run.metrics]
    np.testing.assert_allclose(
        scalars["train/learning_rate"], [(n, 0.1 * min(1, n / 4)) for n in range(1, 7)], 1e-6
    )
    np.testing.assert_allclose(
        scalars["speed/step_ms"][3:], [(r["step"], r["step_ms"]) for r in run.metrics[3:]], 1e-6, 1e-4
    )
    for key in ("loss", "accuracy"):
        rows = [row for row in run.metrics if row["step"] % 2 == 0]
        np.testing.assert_allclose(
            scalars[f"eval/{key}"], [(row["step"], row[f"eval_{key}"]) for row in rows], 1e-6
        )
    page = read_report(folder)
    assert "Resumed after step 3" in text_of(page)
    assert all(
        f"step {row['step']}: {row['loss']:.5g}" in text_of(charts_of(page)["Loss"]) for row in run.metrics
    )
    assert not (folder / "trace.json").exists()


def test_a_trace_names_the_kernels_and_changes_no_result(tmp_path: Path) -> None:
    job = tiny.Job().save(tmp_path)
    plain, traced = (
        train(job, tmp_path / on, evaluated(tmp_path), f"output.trace={on}") for on in ("no", "yes")
    )
    assert traced.losses == plain.losses
    assert all(np.array_equal(values, plain.weights[name]) for name, values in traced.weights.items())
    spans = assert_shows_everything(traced)
    kernels = {(span["name"], span["args"]["role"]) for span in spans if span["cat"] == "kernel"}
    assert kernels >= {
        ("/first/MatMul", "forward"),
        ("/first/MatMul", "weight_grad"),
        ("/second/Gemm", "input_grad"),
    }
    assert [span["args"]["step"] for span in spans if span["name"] == "evaluation"] == [2, 4, 5]
    assert sum(span["name"] == "load data" for span in spans) == 5
    assert charts_of(read_report(plain.folder)).keys() == {"Loss", "Evaluation", "Step time", *STEP_CHARTS}
    assert "/second/Gemm" in text_of(read_report(plain.folder).find(".//table"))


@pytest.mark.parametrize(
    ("case", "ranks", "pins", "names"),
    [
        (
            "resnet",
            3,
            ["parallel.shard_optimizer=true"],
            {"send gradient sums", "receive weights", "wait for the statistics' sum"},
        ),
        ("gpt", 2, PIPELINE, {"send activations", "receive gradients", "wait for activations", "backward"}),
        (
            "hf_gpt2",
            5,
            [*PIPELINE, "parallel.ranks=[1,0,1,0,1]", "parallel.shares=[1,1,0,4,2]"],
            {"send gradient sums"},
        ),
        ("mlp", 4, ["parallel.strategy=auto", "parallel.ranks=[idle,1,idle,0]"], {"idle", "send gradients"}),
    ],
)
def test_all_ranks_are_on_one_clock(
    tmp_path: Path, case: str, ranks: int, pins: list[str], names: set[str]
) -> None:
    run = train(CASES / case / "job.yaml", tmp_path, TRACE, *pins, ranks=ranks)
    run.assert_equals_pytorch(case)
    spans = assert_shows_everything(run)
    assert names <= {span["name"] for span in spans}
    assert_share_a_clock(spans, 1)
    assert (max(run.of_ranks("pipeline_ms")) > 0) == (run.json("summary.json")["stages"] > 1)


def test_nodes_whose_clocks_are_a_day_apart(tmp_path: Path) -> None:
    later = ["unshare", "--time", "--monotonic", "86400"]
    if execute([*later, "true"]).status:
        pytest.skip("this user may not make a time namespace")
    words = ["train", tiny.Job().save(tmp_path), f"output.dir={tmp_path / 'run'}", TRACE, *PIPELINE]
    run = Run(
        tmp_path / "run", execute([*command(*words, ranks=1), ":", "-n", "1", *later, *command(*words)])
    )
    run.result.assert_done()
    assert_share_a_clock(assert_shows_everything(run), 1e6 * PATIENCE)


@pytest.mark.parametrize(
    ("on", "pins"),
    [
        ((stand_in.GPU,), ["parallel.host_tables=true", "parallel.host_update=true"]),
        (
            (stand_in.GPU, stand_in.direct(STAND_IN_TIMING="early"), stand_in.CPU),
            [*PIPELINE, "parallel.ranks=[0,1,1]", "parallel.shares=[1,1,1]"],
        ),
    ],
)
def test_a_gpus_kernels_have_a_thread_of_their_own(
    tmp_path: Path, on: tuple[stand_in.Rank, ...], pins: list[str]
) -> None:
    run = stand_in.train(CASES / "llama" / "job.yaml", tmp_path, TRACE, *pins, on=on)
    run.assert_equals_pytorch("llama")
    spans = [span for span in assert_shows_everything(run) if span["pid"] == 0]
    (host,) = {span["tid"] for span in spans if span["cat"] == "step"}
    assert any(span["cat"] == "kernel" and span["tid"] != host for span in spans)


def test_a_gpus_timeline_is_of_a_step_that_replays_its_graphs(tmp_path: Path) -> None:
    run = stand_in.train(tiny.Job(steps=9).save(tmp_path), tmp_path / "run")
    page = read_report(run.folder)
    assert "forward and backward" in text_of(charts_of(page)["Timeline of step"])
    assert "/second/Gemm" in text_of(page.find(".//table"))


def test_the_user_chooses_the_traced_steps(tmp_path: Path) -> None:
    job = tiny.Job(steps=60).save(tmp_path)
    usual = train(job, tmp_path / "usual", TRACE)
    assert steps_of(read_trace(usual.folder)) == list(range(1, 51))
    assert "steps 1 to 50" in usual.result.notes[0]
    idle = ("parallel.strategy=auto", "parallel.ranks=[idle,0]")
    chosen = train(
        job, tmp_path / "chosen", TRACE, "output.trace_from=20", "output.trace_steps=2", *idle, ranks=2
    )
    assert steps_of(read_trace(chosen.folder), 1) == [20, 21]
    assert chosen.json("trace.json")["otherData"] == {"first_step": 20, "last_step": 21}
    late = train(job, tmp_path / "late", TRACE, "output.trace_from=61")
    assert "no step is traced" in late.result.notes[0]
    assert not (late.folder / "trace.json").exists()


def test_names_stay_text(tmp_path: Path) -> None:
    name = "</script><img src=x onerror=\"alert('1')\">&amp;\\ \x1b\n層 %s%n ??"
    shown = name.replace("\x1b\n", "\\x1b\\x0a").replace("??", "\\xff\\xc0")
    job = tiny.Job().save(tmp_path)
    model = tmp_path / "<b>&'.onnx"
    graph = tiny.onnx.load(str(tmp_path / "model.onnx"))
    for node in graph.graph.node:
        node.name = name
    model.write_bytes(graph.SerializeToString().replace(b" ??", b" \xff\xc0"))
    folder = tmp_path / "<i>run"
    train(job, folder, f"model.file={json.dumps(str(model))}", TRACE, *PIPELINE, ranks=2)
    assert shown in {span["name"] for span in read_trace(folder)}
    page = read_report(folder)
    assert shown in {code.text for code in page.iter("code")}
    assert page.findtext(".//h1") == page.findtext("head/title") == "<i>run: <b>&'.onnx"


def test_a_run_of_one_step(tmp_path: Path) -> None:
    assert_shows_everything(train(GPT, tmp_path, *SMALL_GPT, "train.steps=1", TRACE))


@pytest.mark.parametrize("at_once", [False, True])
def test_a_run_that_diverges_says_so(tmp_path: Path, at_once: bool) -> None:
    x = tiny.features() * (np.nan if at_once else 1)
    job = tiny.Job(
        x=x,
        target=tiny.features()[:, :3],
        loss={"name": "mse"},
        optimizer={"name": "sgd", "lr": 1e6},
        steps=40,
    )
    run = attempt(job.save(tmp_path), tmp_path / "run", TRACE, ranks=2)
    run.result.assert_failed(1, "not finite")
    assert steps_of(read_trace(run.folder))[-1] == len(run.metrics) + 1
    page = read_report(run.folder)
    assert f"step {len(run.metrics) + 1}: the" in text_of(page)
    assert ("Loss" in charts_of(page)) != at_once


def test_the_trace_comes_early_and_a_stopped_run_has_a_report(tmp_path: Path) -> None:
    folder = tmp_path / "run"
    with started(
        command("train", tiny.Job(steps=10**9).save(tmp_path), f"output.dir={folder}", TRACE)
    ) as process:
        deadline = time.monotonic() + PATIENCE
        while process.poll() is None and not (folder / "trace.json").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        process.send_signal(signal.SIGUSR1)
        run = Run(folder, finish(process))
    assert run.result.status == 75, run.result.stderr
    assert f"stopped by a signal after step {len(run.metrics)}" in text_of(read_report(folder))
    assert len(read_scalars(folder)["train/loss"]) == len(run.metrics)


def test_a_view_that_cannot_be_written_costs_no_result(tmp_path: Path) -> None:
    job, folder = tiny.Job().save(tmp_path), tmp_path / "run"
    train(job, folder)
    for name in ("report.html", "trace.json", "events.out.tfevents.swingle"):
        (folder / name).unlink(missing_ok=True)
        (folder / name).mkdir()
    run = train(job, folder, "train.steps=7", TRACE, RESUME)
    assert sum("cannot write" in note for note in run.result.notes) == 3
    assert run.json("summary.json")["steps"] == 7
