model: {file: model.onnx}
data:
  inputs: {x: x.npy}
  target: target.npy
  shuffle: false
loss: {name: mse}
optimizer:
  name: adamw
  lr: 0.001
  betas: [0.9, 0.95]
  eps: 1.0e-05
  weight_decay: 0.1
train: {steps: 6, batch: 7}
