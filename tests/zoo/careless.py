"""Writes tests/cases/exports: tiny models, each exported as a user might. careless.py FOLDER"""

import copy
import sys
from pathlib import Path

import onnx
import torch
from torch import nn


def dense(*middle):
    return nn.Sequential(nn.Linear(4, 4), *middle, nn.Flatten(), nn.LazyLinear(3))


def zero_bias():
    model = dense()
    nn.init.zeros_(model[0].bias)
    return model


def twins(make):
    layer = nn.Linear(4, 4)
    return nn.Sequential(layer, nn.Tanh(), make(layer))


def norms():
    return dense(nn.LayerNorm(4), nn.Tanh(), nn.LayerNorm(4))


def tied():
    model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5, bias=False))
    model[1].weight = model[0].weight
    return model


def unused():
    model = nn.Linear(4, 3)
    model.spare = nn.Linear(2, 2)
    return model


def convolution():
    return nn.Sequential(nn.Conv1d(3, 2, 3), nn.BatchNorm1d(2), nn.Flatten(), nn.Linear(4, 3))


ROWS, SEQUENCES, TOKENS = torch.ones(2, 4), torch.ones(2, 3, 4), torch.ones(2, 3, dtype=torch.long)
DYNAMIC = {"dynamic_shapes": ({0: "batch"},)}
CAREFUL = DYNAMIC | {"optimize": False}
SCRIPT = {"dynamo": False, "dynamic_axes": {"x": {0: "batch"}}}
EXPORTS = {
    "frozen": (dense, ROWS, {"optimize": False}),
    "folded": (dense, SEQUENCES, DYNAMIC),
    "untied": (tied, TOKENS, DYNAMIC),
    "merged_norms": (norms, ROWS, DYNAMIC),
    "merged_twins": (lambda: twins(copy.deepcopy), ROWS, DYNAMIC),
    "dropped_bias": (zero_bias, ROWS, DYNAMIC),
    "folded_batch_norm": (convolution, SEQUENCES, DYNAMIC),
    "lost_update": (lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(4, 3)), ROWS, CAREFUL),
    "script_frozen": (dense, ROWS, {"dynamo": False}),
    "script_untied": (tied, TOKENS, SCRIPT),
    "script_merged_norms": (norms, ROWS, SCRIPT | {"do_constant_folding": False}),
    "script_folded_batch_norm": (convolution, SEQUENCES, SCRIPT),
    "sound_optimized": (dense, ROWS, DYNAMIC),
    "sound_script": (dense, ROWS, SCRIPT),
    "sound_tied": (tied, TOKENS, CAREFUL),
    "sound_twice": (lambda: twins(lambda layer: layer), ROWS, CAREFUL),
    "sound_unused": (unused, ROWS, CAREFUL),
}


def main():
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, (make, x, options) in EXPORTS.items():
        torch.manual_seed(0)
        model, path = make(), folder / f"{name}.onnx"
        model(x)  # gives the lazy layers their sizes
        torch.onnx.export(model, (x,), path, input_names=["x"], external_data=False, verbose=False, **options)
        proto = onnx.load(path)
        for node in proto.graph.node:
            notes = [copy.copy(note) for note in node.metadata_props if note.key.endswith("fx_node")]
            node.doc_string = ""
            del node.metadata_props[:]
            node.metadata_props.extend(notes)
        onnx.save(proto, path)


if __name__ == "__main__":
    main()
