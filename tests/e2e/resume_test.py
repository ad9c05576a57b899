"""A checkpoint resumes under any plan, and only the job that wrote it."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
import stand_in
import tiny
from checkpoints import RESUME, assert_same_bits, checkpoint, published, read_state
from harness import (
    CASES,
    GPT,
    MPIRUN,
    ROOT,
    SMALL_GPT,
    SWINGLE,
    Run,
    attempt,
    execute,
    files_in,
    read_tensors,
    swingle,
    train,
)

ADAMW = {"name": "adamw", "lr": 0.05, "weight_decay": 0.1}
PIPELINE = ("parallel.strategy=pipeline", "parallel.stages=2")


def in_three_legs(job: Path, folder: Path, *overrides: str) -> Run:
    train(job, folder, *overrides, "train.steps=2", ranks=3)
    train(job, folder, *overrides, "train.steps=5", RESUME)
    run = train(job, folder, *overrides, "train.steps=6", RESUME, *PIPELINE, ranks=2)
    assert [row["step"] for row in run.metrics] == [1, 2, 3, 4, 5, 6]
    assert (run.json("summary.json")["resumed_after"], run.of_ranks("stage")) == (5, [0, 1])
    return run


@pytest.mark.parametrize("case", ["gpt", "resnet"])
def test_a_case_on_three_ranks_then_one_then_a_pipeline(tmp_path: Path, case: str) -> None:
    run = in_three_legs(CASES / case / "job.yaml", tmp_path)
    run.assert_equals_pytorch(case)
    values = read_state(checkpoint(tmp_path, 6))["value"]
    assert values.keys() == run.weights.keys()
    for name, expected in run.weights.items():
        np.testing.assert_array_equal(values[name], expected, strict=True)


def test_with_shuffling_and_dropout_it_equals_an_unbroken_run(tmp_path: Path) -> None:
    job = (*SMALL_GPT, "data.samples=25", "data.shuffle=true")
    unbroken = train(GPT, tmp_path / "unbroken", *job, "train.steps=6")
    in_three_legs(GPT, tmp_path / "run", *job).assert_gives(unbroken.losses, unbroken.weights)


def test_several_buckets_with_and_without_a_sharded_optimizer(tmp_path: Path) -> None:
    job = ("model.builtin={name: mlp, widths: [1100, 1001, 3]}", "train.batch=6", "optimizer={eps: 1e-4}")
    unbroken, folder = train(GPT, tmp_path / "unbroken", *job, "train.steps=4"), tmp_path / "run"
    for steps, ranks, sharded in [(1, 3, True), (2, 2, False), (3, 2, True), (4, 3, False)]:
        leg = (f"train.steps={steps}", f"parallel.shard_optimizer={sharded}", RESUME)
        run = train(GPT, folder, *job, *leg, ranks=ranks)
    run.assert_gives(unbroken.losses, unbroken.weights)
    sizes = [path.stat().st_size for path in checkpoint(folder, 4).glob("part-*")]
    assert len(sizes) == 3
    assert max(sizes) < 1.01 * min(sizes)


def test_between_gpus_their_hosts_and_idle_ranks(tmp_path: Path) -> None:
    job, every = CASES / "llama" / "job.yaml", "output.checkpoint_every=1"
    on_host = ("parallel.host_tables=true", "parallel.host_update=true", "parallel.shares=[1, 1]")
    stand_in.train(job, tmp_path, "train.steps=2", every)
    shutil.rmtree(checkpoint(tmp_path, 2))  # so that one from a snapshot resumes
    stand_in.train(job, tmp_path, "train.steps=3", RESUME, every, *on_host, on=[stand_in.GPU, stand_in.CPU])
    idle = ("parallel.strategy=auto", "parallel.ranks=[idle, 1, idle, 0]")
    train(job, tmp_path, "train.steps=5", RESUME, every, *idle, ranks=4)
    assert published(tmp_path) == [4, 5]
    stand_in.train(job, tmp_path, RESUME).assert_equals_pytorch("llama")


def test_ranks_that_do_not_see_the_folder(tmp_path: Path) -> None:
    """The path leads each rank to its own working directory, as a node's own disk would."""
    job, homes = tiny.Job(optimizer=ADAMW), [tmp_path / str(rank) for rank in range(3)]
    line = [SWINGLE, "train", job.save(tmp_path), "output.dir=/proc/self/cwd/run", "parallel.strategy=data"]
    for home in homes:
        home.mkdir()
    for steps in 3, 5:
        leg = [*line, f"train.steps={steps}", "output.checkpoint_every=2"]
        result = execute(
            [*MPIRUN, *[word for home in homes for word in (":", "-n", "1", "--wdir", home, *leg)][1:]]
        )
        result.assert_done()
    assert "resuming after step 3" in result.stderr
    Run(homes[0] / "run", result).assert_gives(*job.reference())
    assert [len(list(home.iterdir())) for home in homes] == [1, 0, 0]


def test_the_first_format_resumes_for_good(tmp_path: Path) -> None:
    home = shutil.copytree(ROOT / "tests" / "checkpoints" / "version_1", tmp_path / "moved")
    run = Run(home / "run", swingle("train", home / "job.yaml"))
    run.result.assert_done()
    assert run.json("summary.json")["resumed_after"] == 4
    run.assert_gives(json.loads((home / "losses.json").read_text()), read_tensors(home / "end.safetensors"))


def test_a_finished_run_is_left_alone_or_extended(tmp_path: Path) -> None:
    job, folder = tiny.Job(optimizer=ADAMW, steps=7), tmp_path / "run"
    path = job.save(tmp_path)
    train(path, folder, "train.steps=3")
    finished = files_in(folder)
    again = train(path, folder, "train.steps=3", RESUME, ranks=2)
    assert "nothing is done" in again.result.notes[-1]
    attempt(path, folder, "train.steps=2", RESUME).result.assert_failed(2, "train.steps", "already at step 3")
    assert files_in(folder) == finished

    free = (
        "data.eval.every=2",
        f"data.eval={{inputs: {{x: {tmp_path}/x.npy}}, target: {tmp_path}/target.npy}}",
    )
    train(path, folder, RESUME, *free[::-1], "fusion.opt_level=0").assert_gives(*job.reference())
    moved = files_in(folder / "earlier" / "1")
    assert {"weights.safetensors", "summary.json", "job.yaml", "plan.json"} <= set(map(str, moved))
    assert moved.items() <= finished.items()


def test_an_extended_cosine_is_the_longer_one(tmp_path: Path) -> None:
    job, folder = tiny.Job(optimizer={"name": "sgd", "lr": 0.1, "schedule": "cosine"}), tmp_path / "run"
    train(job.save(tmp_path), folder, "train.steps=1")  # the first step's rate is the same in any cosine
    run = train(tmp_path / "job.yaml", folder, RESUME)
    run.assert_gives(*job.reference())
    assert "cosine over 5 steps, not 1" in run.result.stderr


def test_a_run_killed_before_its_summary_only_finishes(tmp_path: Path) -> None:
    job = tiny.Job().save(tmp_path)
    unbroken = train(job, tmp_path / "unbroken")
    folder = shutil.copytree(unbroken.folder, tmp_path / "run")
    (folder / "summary.json").unlink()
    run = train(job, folder, RESUME, "output.profile=true", ranks=2)
    assert_same_bits(run, unbroken)
    assert run.json("summary.json")["step_ms"] == pytest.approx(run.metrics[-1]["step_ms"], abs=1e-3)


def test_a_folder_with_no_checkpoint_starts_afresh(tmp_path: Path) -> None:
    job, folder = tiny.Job().save(tmp_path), tmp_path / "run"
    train(job, folder, "output.final_checkpoint=false")
    earlier = files_in(folder)
    (folder / "checkpoints").mkdir()
    (folder / "checkpoints" / "mine.pt").write_text("a user's")
    train(job, folder, RESUME, "optimizer.lr=0.5")
    assert files_in(folder / "earlier" / "1") == earlier
    assert (folder / "checkpoints" / "mine.pt").exists()


def test_a_run_that_starts_from_the_folders_weights_resumes(tmp_path: Path) -> None:
    job, folder = tiny.Job().save(tmp_path), tmp_path / "run"
    train(job, folder)
    start = (folder / "weights.safetensors").read_bytes()
    again = f"model.weights={folder / 'weights.safetensors'}"
    attempt(job, folder, again, "train.max_minutes=1e-9").result.assert_failed(75)
    run = train(job, folder, again, RESUME)
    assert run.json("summary.json")["resumed_after"] == 1
    assert (folder / "earlier" / "1" / "weights.safetensors").read_bytes() == start
    assert (folder / "weights.safetensors").read_bytes() != start


@pytest.fixture(scope="module")
def trained(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A job and, beside it, its finished run with checkpoints of steps 4 and 5."""
    home = tmp_path_factory.mktemp("trained")
    train(tiny.Job(optimizer=ADAMW).save(home), home / "run", "output.checkpoint_every=2")
    return home


@pytest.fixture
def home(trained: Path, tmp_path: Path) -> Path:
    return shutil.copytree(trained, tmp_path / "moved")


def assert_refused(home: Path, *overrides: str, texts: list[str], ranks: int | None = None) -> Run:
    before = files_in(home)
    run = attempt(home / "job.yaml", home / "run", RESUME, "train.steps=9", *overrides, ranks=ranks)
    run.result.assert_failed(2, *texts)
    assert files_in(home) == before
    return run


@pytest.mark.parametrize(
    ("override", "text"),
    [
        ("optimizer.lr=0.5", "optimizer.lr is 0.5, but was 0.05"),
        ("optimizer.name=adam", "optimizer.name is adam, but was adamw"),
        ("optimizer.betas=[0.9, 0.5]", "optimizer.betas[1] is 0.5, but was 0.999"),
        ("optimizer.clip_norm=2.5", "optimizer.clip_norm is 2.5, but was not set"),
        ("loss.ignore_index=1", "loss.ignore_index is 1, but was -100"),
        ("train.batch=6", "train.batch is 6, but was 7"),
        ("train.seed=1", "train.seed is 1, but was 0"),
        ("data.shuffle=true", "data.shuffle is true, but was false"),
        ("data.eval.fraction=0.25", "data.eval.fraction is 0.25"),
        ("model.frozen=[bias]", "model.frozen"),
    ],
)
def test_a_changed_key_is_named(home: Path, override: str, text: str) -> None:
    assert_refused(home, override, texts=[text, "output.resume=false"])


def test_changed_contents_are_named(home: Path) -> None:
    x = tiny.features()
    x[11, 2] += 1
    np.save(home / "x.npy", x)
    assert_refused(home, texts=["data.inputs.x is a file of"], ranks=2)
    np.save(home / "x.npy", tiny.features())
    tiny.mixer().save(home / "model.onnx")
    assert_refused(home, texts=["model.file is a file of"])


def flip_a_bit(path: Path, share: float) -> None:
    content = bytearray(path.read_bytes())
    content[int(share * (len(content) - 1))] ^= 1
    path.write_bytes(content)


PART = "part-00000.safetensors"
DAMAGE: dict[str, Callable[[Path], None]] = {
    "flipped_value": lambda path: flip_a_bit(path / PART, 1),
    "flipped_header": lambda path: flip_a_bit(path / PART, 0.05),
    "cut_part": lambda path: os.truncate(path / PART, 700),
    "no_part": lambda path: (path / PART).unlink(),
    "flipped_manifest": lambda path: flip_a_bit(path / "checkpoint.json", 0.5),
    "empty_manifest": lambda path: os.truncate(path / "checkpoint.json", 0),
    "flipped_checksum": lambda path: flip_a_bit(path / "checkpoint.xxh3", 0),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_reported_and_the_one_before_used(
    home: Path, trained: Path, damage: str
) -> None:
    folder = home / "run"
    DAMAGE[damage](checkpoint(folder, 5))
    damaged = files_in(checkpoint(folder, 5))
    with (folder / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 6, "lo')
    run = train(home / "job.yaml", folder, RESUME)
    assert "step 5 is damaged" in run.result.notes[0]
    assert run.json("summary.json")["resumed_after"] == 4
    assert_same_bits(run, Run(trained / "run", run.result))
    assert published(folder) == [4, 5]
    assert files_in(folder / "checkpoints" / "step-00000005.damaged") == damaged


def test_with_every_checkpoint_damaged_nothing_starts(home: Path) -> None:
    for step in 4, 5:
        DAMAGE["flipped_value"](checkpoint(home / "run", step))
    run = assert_refused(home, texts=["every checkpoint", "output.resume=false"], ranks=2)
    assert sum("is damaged" in note for note in run.result.notes) == 2


def test_a_torn_line_goes(home: Path) -> None:
    with (home / "run" / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 1')  # as step 10 or more would start
    run = train(home / "job.yaml", home / "run", RESUME, "train.steps=6")
    assert [row["step"] for row in run.metrics] == [1, 2, 3, 4, 5, 6]
