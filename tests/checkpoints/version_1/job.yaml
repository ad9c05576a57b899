model: {file: model.onnx}
data:
  inputs: {x: x.npy}
  target: target.npy
  shuffle: true
loss: {name: cross_entropy}
optimizer: {name: adamw, lr: 0.05, schedule: cosine, warmup_steps: 2, clip_norm: 0.5}
train: {steps: 8, batch: 7}
output: {dir: run}
