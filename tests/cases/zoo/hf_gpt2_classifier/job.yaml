model: {file: model.onnx}
data:
  inputs: {input_ids: input_ids.npy, attention_mask: attention_mask.npy}
  target: target.npy
  shuffle: false
loss: {name: cross_entropy}
optimizer: {name: sgd, lr: 0.01, momentum: 0.9}
train: {steps: 6, batch: 7}
