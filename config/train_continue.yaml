# For going on from a trained robust model, whose detector needs little more:
#   afpose train ... --start-from MODEL --config train_continue.yaml --out BETTER_MODEL
detector:
  optimisation: {learning_rate: 0.0006, backbone_learning_rate: 0.0001, warmup_steps: 30}
robust:
  detector_share: 0.15
