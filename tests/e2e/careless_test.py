"""Files that PyTorch exported for inference are refused for training, and sound ones are not."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import CASES, GPT, attempt, read_tensors, swingle, write_tensors
from onnx import numpy_helper

EXPORTS = CASES / "exports"
FAULTS = {
    "frozen": "froze the batch size (input 'x')",
    "folded": "folded weights into other tensors ('0.weight')",
    "untied": "untied shared weights ('1.weight')",
    "merged_norms": "merged or dropped weights ('3.weight' and 1 more)",
    "merged_twins": "merged or dropped weights ('2.weight' and 1 more)",
    "dropped_bias": "merged or dropped weights ('0.bias')",
    "folded_batch_norm": "folded batch norm into the layer before it ('1.running_mean')",
    "script_frozen": "froze the batch size (input 'x')",
    "script_untied": "folded weights into other tensors ('onnx::MatMul",
    "script_merged_norms": "merged or dropped weights ('3.bias' and 1 more)",
    "script_folded_batch_norm": "folded batch norm into the layer before it ('onnx::Conv",
}


def try_training(model: Path, folder: Path, *overrides: str, ranks=None):
    settings = ("data={synthetic: true}", "loss=mse", "optimizer={name: sgd}", "train={steps: 1, batch: 2}")
    return attempt(GPT, folder / "run", f"model={{file: {model}}}", *settings, *overrides, ranks=ranks)


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_named_with_the_call_that_avoids_it(tmp_path, name):
    call = "model.eval()" if "batch_norm" in name else "model.train()"
    run = try_training(EXPORTS / f"{name}.onnx", tmp_path)
    run.result.assert_failed(2, f"{name}.onnx", FAULTS[name], call, "optimize=False", "dynamic_shapes")


def test_lost_update_is_named_once_on_several_ranks(tmp_path):
    run = try_training(EXPORTS / "lost_update.onnx", tmp_path, ranks=2)
    run.result.assert_failed(2, "updates its buffer 'parametrizations.weight.0._")


@pytest.mark.parametrize("model", sorted(EXPORTS.glob("sound_*")), ids=lambda path: path.stem)
def test_sound_export_trains(tmp_path, model):
    try_training(model, tmp_path).result.assert_done()


def test_merging_shows_without_the_nodes_notes(tmp_path):
    model = onnx.load(EXPORTS / "merged_norms.onnx")
    for node in model.graph.node:
        node.DiscardUnknownFields()  # as an older onnx package knows the notes
        if hasattr(node, "metadata_props"):
            del node.metadata_props[:]
    onnx.save(model, tmp_path / "model.onnx")
    try_training(tmp_path / "model.onnx", tmp_path).result.assert_failed(2, FAULTS["merged_norms"])


def test_another_producer_is_not_judged(tmp_path):
    model = onnx.load(EXPORTS / "script_untied.onnx")
    model.producer_name = "another"
    onnx.save(model, tmp_path / "model.onnx")
    try_training(tmp_path / "model.onnx", tmp_path).result.assert_done()


@pytest.mark.parametrize("name", ["folded", "folded_batch_norm", "script_untied"])
def test_knowingly_every_weight_of_the_file_trains(tmp_path, name):
    run = try_training(EXPORTS / f"{name}.onnx", tmp_path, "model.check_export=false")
    run.result.assert_done()
    stored = onnx.load(EXPORTS / f"{name}.onnx").graph.initializer
    start = {t.name: numpy_helper.to_array(t) for t in stored if t.data_type == onnx.TensorProto.FLOAT}
    assert run.weights.keys() == start.keys()
    assert not any(np.array_equal(run.weights[key], start[key]) for key in start)


def test_run_takes_a_careless_export(tmp_path):
    write_tensors(tmp_path / "in", {"x": np.ones((5, 3), np.int64)})
    files = ("--inputs", tmp_path / "in", "--outputs", tmp_path / "out")
    swingle("run", EXPORTS / "untied.onnx", *files).assert_done()
    assert [y.shape for y in read_tensors(tmp_path / "out").values()] == [(5, 3, 5)]
