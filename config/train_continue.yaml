# For going on from a trained robust model with the same parts, at lower learning rates:
#   afpose train --mesh ... --start-from MODEL --config train_continue.yaml --out BETTER_MODEL
refiner:
  optimisation: {learning_rate: 0.0015, backbone_learning_rate: 0.006, warmup_steps: 30}
robust:
  detector_share: 0.15
