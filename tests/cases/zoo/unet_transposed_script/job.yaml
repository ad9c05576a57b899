model: {file: model.onnx}
data:
  inputs: {x: x.npy}
  target: target.npy
  shuffle: false
loss: {name: cross_entropy, class_axis: 1}
optimizer: {name: sgd, lr: 0.01, momentum: 0.9}
train: {steps: 6, batch: 7}
