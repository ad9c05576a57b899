"""model.weights: which tensor replaces which weight."""

import json
from pathlib import Path

import numpy as np
import pytest
import tiny
from harness import CASES, Arrays, attempt, swingle, train, write_tensors

STILL = ("optimizer={name: sgd, lr: 0}", "train.steps=1")


def other_values() -> Arrays:
    return {name: (values * -0.5).astype(np.float16) for name, values in tiny.Network().start().items()}


def test_the_files_values_replace_the_models(tmp_path: Path) -> None:
    values = other_values()
    del values["bias"]
    values["second"] = values["second"].astype(np.float64)
    write_tensors(tmp_path / "start.safetensors", values | {"head": np.ones(3), "steps": np.array(5)})
    given = f"model.weights={tmp_path}/start.safetensors"
    run = train(tiny.Job().save(tmp_path), tmp_path / "run", given, ranks=2)
    run.assert_gives(*tiny.Job(tiny.Network(extras=values)).reference())
    (note,) = [note for note in run.result.notes if "start.safetensors" in note]
    assert note.endswith("keep the model's values: bias; tensors that match no weight are not used: head")


def test_a_run_trains_on_from_its_own_weights(tmp_path: Path) -> None:
    job = tiny.Job(steps=3).save(tmp_path)
    first = train(job, tmp_path / "run").losses
    second = train(job, tmp_path / "run", f"model.weights={tmp_path}/run/weights.safetensors")
    losses, weights = tiny.Job(steps=6).reference()
    assert first == pytest.approx(losses[:3], 1e-4)
    second.assert_gives(losses[3:], weights)


@pytest.mark.parametrize("prefix", ["", "transformer.", "module.model.transformer."])
def test_a_hugging_face_checkpoint_in_shards(tmp_path: Path, prefix: str) -> None:
    """The export has the wrapper's prefix, and calls the tied weight by its other name."""
    job = CASES / "hf_gpt2" / "job.yaml"
    wanted = {name: values + 1 for name, values in train(job, tmp_path / "start", *STILL).weights.items()}
    saved = {
        prefix + name.replace("lm_head", "transformer.wte").removeprefix("model.transformer."): values
        for name, values in wanted.items()
    }
    places = {name: f"model-{index % 2}.safetensors" for index, name in enumerate(saved)}
    for place in set(places.values()):
        write_tensors(tmp_path / place, {name: saved[name] for name in saved if places[name] == place})
    (tmp_path / "index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    run = train(job, tmp_path / "run", *STILL, f"model.weights={tmp_path}/index.json")
    assert all(np.array_equal(values, wanted[name]) for name, values in run.weights.items())
    assert any(f"'model.lm_head.weight' is its '{prefix}wte.weight'" in note for note in run.result.notes)


@pytest.mark.parametrize(
    ("tensors", "texts"),
    [
        ({"first": np.ones((4, 5))}, ["tensor 'first' is [4,5]", "is [5,4]"]),
        ({"first": np.ones((5, 4), np.int64)}, ["tensor 'first' is i64[5,4], expected floats"]),
        ({"fc.weight": np.ones(3)}, ["the file has fc.weight", "has first, second, bias"]),
        ({"a.bias": np.ones(3), "b.bias": np.ones(3)}, ["prefix 'a.' as with 'b.'"]),
    ],
)
def test_a_file_that_does_not_fit(tmp_path: Path, tensors: Arrays, texts: list[str]) -> None:
    write_tensors(tmp_path / "start.safetensors", tensors)
    run = attempt(tiny.Job().save(tmp_path), tmp_path / "run", f"model.weights={tmp_path}/start.safetensors")
    run.result.assert_failed(2, "model.weights", "start.safetensors", *texts)
    assert not run.folder.exists()


def test_a_pickle_is_refused(tmp_path: Path) -> None:
    (tmp_path / "model.pt").write_bytes(b"PK\x03\x04" + bytes(60))
    result = swingle("plan", tiny.Job().save(tmp_path), f"model.weights={tmp_path}/model.pt")
    result.assert_failed(2, "not a safetensors file")
