# From 17 neighbouring cells, the change of the middle one over 8 steps of the solver.
model:
  builtin: {name: mlp, widths: [17, 64, 64, 1], activation: gelu}
loss: mse
optimizer: {name: adam, lr: 3e-3, warmup_steps: 50, schedule: cosine}
train: {steps: 3000}
