# For a short last stage of the paper recipe, with gentler augmentation:
#   afpose train DATASET --recipe paper --start-from MODEL --config train_finish.yaml --out FINISHED
detector:
  optimisation:
    method: adamw
    learning_rate: 0.0003
    backbone_learning_rate: 0.00005
    schedule: cosine
    warmup_steps: 30
  augmentation: {colour_strength: 0.3, scale: [0.88, 1.14], crop_probability: 0.1}
