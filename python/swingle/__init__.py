"""Takes a PyTorch model to Swingle and back. Training itself needs no Python.

swingle.export(model, example, "model.onnx")
# mpirun swingle train job.yaml
swingle.load_weights(model, "runs/job")
"""

from ._export import export
from ._load import load_weights

__all__ = ["export", "load_weights"]
