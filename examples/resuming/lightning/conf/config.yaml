seed: 0
ckpt_path: null # a checkpoint to go on from
pause: 1 # seconds before each epoch, to leave time to meddle

model:
  width: 64
  lr: 0.02

trainer:
  max_epochs: 30
  accelerator: cpu
  log_every_n_steps: 4
  enable_progress_bar: false
  enable_model_summary: false
