"""swingle scale. No test depends on how long a step takes."""

import csv
import json
import os
import signal
import time
from xml.etree import ElementTree

import pytest
from harness import GPT, ROOT, SMALL_GPT, command, finish, started, swingle

PARTS = ("communication_ms", "imbalance_ms", "bubble_ms", "recompute_ms", "extra_compute_ms")
PLOTS = ("speedup.svg", "efficiency.svg", "lost_time.svg")
CLUSTERS = ROOT / "configs" / "clusters"
MLP = (
    "model.builtin={name: mlp, widths: [512, 1024, 1024, 1024, 10]}",
    "train.batch=256",
    "data.samples=256",
)
FOUR_CPUS = """nodes: [{count: 4, cpu: {cores: 4, isa: avx2, gflops: 100, memory: 8GiB, bandwidth: 20GB/s}}]
network: {bandwidth: 1GB/s, latency: 5us}"""


def scale(folder, *words):
    return swingle("scale", GPT, f"output.dir={folder}", *words)


def rows_of(folder):
    with (folder / "scaling.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in filter(lambda row: row["step_ms"], rows):
        parts = [float(row[part]) for part in PARTS]
        assert sum(parts) == pytest.approx(float(row["lost_ms"]), abs=1e-5)
        assert float(row["ideal_ms"]) + sum(parts) == pytest.approx(float(row["step_ms"]), abs=1e-5)
        assert min(parts[:4]) >= 0
    return rows


def study(folder, *words):
    scale(folder, *words).assert_done()
    return rows_of(folder)


def column(rows, name):
    return [float(row[name]) for row in rows]


def text_of(plot):
    return " ".join(ElementTree.parse(plot).getroot().itertext())


@pytest.fixture
def cluster(tmp_path):
    (tmp_path / "four.yaml").write_text(FOUR_CPUS)
    return "--cluster", tmp_path / "four.yaml"


def summaries(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("points/*/*/summary.json")}


def test_a_measured_study(tmp_path):
    folder = tmp_path / "a: #study"
    words = ("--ranks", "2,1", "--repeats", "2", *SMALL_GPT, "parallel.strategy=data")
    swingle("scale", GPT, f"output.dir={json.dumps(str(folder))}", *words).assert_done()
    rows = rows_of(folder)
    assert [(row["ranks"], row["runs"], row["batch"]) for row in rows] == [("1", "2", "7"), ("2", "2", "7")]
    threads = set()
    for row in rows:
        runs = [json.loads(path.read_text()) for path in (folder / row["folder"]).glob("*/summary.json")]
        steps = sorted(run["step_ms"] for run in runs)
        assert [float(row[f"step_ms{end}"]) for end in ("", "_min", "_max")] == [steps[0], *steps]
        threads |= {rank["threads"] for run in runs for rank in run["ranks"]}
    assert len(threads) == 1
    first, second = column(rows, "step_ms")
    assert column(rows, "efficiency") == pytest.approx([1, first / second / 2], abs=1e-5)
    assert all("Measured" in text_of(folder / plot) for plot in PLOTS)
    assert not [*folder.rglob("*.safetensors"), *folder.rglob("*.onnx")]


def test_oversubscribed_points_are_marked(tmp_path):
    words = ("--repeats", "1", *SMALL_GPT, f"devices.threads={os.cpu_count()}", "parallel.strategy=pipeline")
    row = study(tmp_path, "--ranks", "2", *words)[0]
    assert (row["kind"], row["stages"]) == ("oversubscribed", "2") and float(row["bubble_ms"]) > 0
    assert all("oversubscribed" in text_of(tmp_path / plot) for plot in PLOTS)


def test_a_simulated_point_is_the_plans_prediction(tmp_path, cluster):
    words = (*cluster, *MLP, "parallel.strategy=data")
    rows = study(tmp_path, "--ranks", "1,2,4", *words)
    plan = json.loads(swingle("plan", GPT, "--json", *words).stdout)
    assert float(rows[2]["step_ms"]) == plan["predicted_step_ms"]
    assert {row["kind"] for row in rows} == {"simulated"}
    waits = column(rows, "communication_ms")
    assert waits[0] < 0.01 < waits[1] and column(rows, "bubble_ms") == [0, 0, 0]
    assert all("Simulated" in text_of(tmp_path / plot) for plot in PLOTS)


def test_each_loss_goes_to_its_own_part(tmp_path, cluster):
    def lost(name, *words):
        row = study(tmp_path / name, "--ranks", "2", *cluster, *words)[0]
        return {part: float(row[part]) / float(row["step_ms"]) for part in PARTS}

    assert lost("idle", *MLP, "parallel.ranks=[0, idle]")["imbalance_ms"] == pytest.approx(0.5, abs=0.01)
    piped = lost("piped", "parallel.strategy=pipeline", "parallel.micro_batches=2")
    plan = json.loads(min(summaries(tmp_path / "piped")).read_text())
    busiest = max(plan["ranks"], key=lambda rank: rank["predicted_busy_ms"])
    bubble = busiest["predicted_pipeline_ms"] / plan["predicted_step_ms"]
    assert bubble > 0 and (piped["bubble_ms"], piped["recompute_ms"]) == pytest.approx((bubble, 0), abs=1e-4)
    assert lost("lean", "parallel.strategy=data", "recompute.budget=50%")["recompute_ms"] > 0.01


def test_weak_scaling_grows_the_batch(tmp_path, cluster):
    rows = study(tmp_path, "--ranks", "2,3,4", "--weak", *cluster, *MLP, "parallel.strategy=data")
    assert column(rows, "batch") == [256, 384, 512]
    steps = column(rows, "step_ms")
    assert column(rows, "efficiency") == pytest.approx([steps[0] / step for step in steps], abs=1e-5)


def test_a_thousand_unequal_devices(tmp_path):
    rows = study(tmp_path, "--ranks", "1,256,1024", "--weak", "--cluster", CLUSTERS / "gpu_1024.yaml", *MLP)
    assert column(rows, "ideal_speedup") == pytest.approx([1, 256, 256 + (512 * 18 + 256 * 45) / 50])


def test_a_sweep(tmp_path, cluster):
    rows = study(tmp_path, "--sweep", "recompute.budget=none, 50%,1KiB", *cluster)
    assert [row["recompute.budget"] for row in rows] == ["none", "50%", "1KiB"]
    assert float(rows[1]["activation_bytes"]) <= float(rows[0]["activation_bytes"]) / 2
    assert not rows[2]["step_ms"] and "budget" in rows[2]["failure"]
    assert all("recompute.budget" in text_of(tmp_path / plot) for plot in ("sweep.svg", "memory.svg"))


def test_swept_values_stay_text(tmp_path, cluster):
    values = ["=1+1", "<script>a, b</script>"]
    rows = study(tmp_path, "--sweep", f"fusion.repository_path={json.dumps(values)}", *cluster, *SMALL_GPT)
    assert [row["fusion.repository_path"] for row in rows] == ["'=1+1", values[1]]
    assert values[1] in text_of(tmp_path / "speedup.svg")
    assert "<script" not in (tmp_path / "scaling.html").read_text()


def test_the_base_is_the_first_point_that_runs(tmp_path, cluster):
    rows = study(tmp_path, "--ranks", "1,2,4", *cluster, *MLP, "parallel.stages=2")
    assert rows[0]["failure"] and column(rows[1:], "ideal_speedup") == [1, 2]


def test_only_the_same_job_reuses_runs(tmp_path, cluster):
    study(tmp_path, "--ranks", "1,2", *cluster, *MLP)
    before, table = summaries(tmp_path), (tmp_path / "scaling.csv").read_text()
    study(tmp_path, "--ranks", "1,2", *cluster, *MLP)
    assert summaries(tmp_path) == before and not (tmp_path / "earlier").exists()
    study(tmp_path, "--ranks", "1,2,3", *cluster, *MLP)
    assert summaries(tmp_path).items() > before.items() and len(summaries(tmp_path)) == 3
    assert (tmp_path / "earlier" / "1" / "scaling.csv").read_text() == table
    study(tmp_path, "--ranks", "1", *cluster, *MLP, "train.batch=64")
    assert len(summaries(tmp_path)) == 4


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_study_goes_on(tmp_path, number):
    words = ("--ranks", "1", *SMALL_GPT, "train.steps=2000")
    with started(command("scale", GPT, f"output.dir={tmp_path}", *words)) as process:
        while not list(tmp_path.glob("points/*/2/metrics.jsonl")):
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(signal.SIGSTOP)
        scale(tmp_path, *words).assert_failed(2, "another study")
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        assert finish(process).status == (75 if number == signal.SIGTERM else -number)
    before = summaries(tmp_path)
    assert study(tmp_path, *words)[0]["runs"] == "3"
    assert before and summaries(tmp_path).items() > before.items()


def test_a_failed_run_leaves_the_other_points(tmp_path):
    result = scale(tmp_path, "--sweep", "optimizer.lr=1e30,0.1", "--repeats", "1", *SMALL_GPT)
    result.assert_failed(1, "optimizer.lr=1e30", "not finite")
    assert [row["runs"] for row in rows_of(tmp_path)] == ["0", "1"]


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ((), "missing --ranks"),
        (("--ranks", "1,two"), "such as 1,2,4"),
        (("--ranks", "0"), "such as 1,2,4"),
        (("--ranks", "2,2"), "2 twice"),
        (("--ranks", "1", "--repeats", "0"), "--repeats"),
        (("--sweep", "fusion.opt_level"), "such as fusion.opt_level=0,1,2"),
        (("--sweep", "fusion.level=0,1"), "did you mean"),
        (("--sweep", "fusion.opt_level=0,7"), "from 0 to 3"),
        (("--sweep", "output.dir=a,b"), "one output.dir"),
        (("--ranks", "5000", "--cluster", CLUSTERS / "gpu_1024.yaml"), "describes only 1024"),
        (("--ranks", "1", "--repeats", "2", "--cluster", CLUSTERS / "cpu.yaml"), "remove --repeats"),
        (("--ranks", "1", "parallel.stages=2"), "parallel.stages"),
    ],
)
def test_bad_studies_are_refused(tmp_path, words, text):
    scale(tmp_path, *words).assert_failed(2, text)
    assert not (tmp_path / "scaling.csv").exists()


def test_it_does_not_run_under_mpirun():
    swingle("scale", GPT, "--ranks", "1", ranks=2).assert_failed(2, "run it alone")
