# Fine-tunes distilgpt2. prepare.py writes the inputs.
model: {file: runs/inputs/model.onnx}
data:
  tokens: runs/inputs/train.npy
  length: 64
  eval: {tokens: runs/inputs/held_out.npy, every: 10}
optimizer: {name: adamw, lr: 1e-4, warmup_steps: 3, clip_norm: 1.0}
train: {steps: 10, batch: 4}
parallel: {strategy: data}
output: {dir: runs/job}
