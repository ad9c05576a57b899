# From this folder:
#     cc -O2 -shared -fPIC snake.c -o libsnake.so -lm
#     mpirun -n 2 --bind-to none swingle train job.yaml
model:
  file: model.onnx
  custom_ops:
    Snake: {library: libsnake.so, function: snake, gradient: snake_gradient, batched: [0]}
data:
  inputs: {x: x.npy}
  target: target.npy
  shuffle: false
loss: mse
optimizer: {name: sgd, lr: 0.02, momentum: 0.9}
train: {steps: 40, batch: 13}
