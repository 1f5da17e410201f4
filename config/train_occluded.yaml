# For going on from a trained robust model, on recordings of a part that is often half hidden:
#   afpose train --mesh ... --recording BAG --start-from MODEL --config train_occluded.yaml --out BETTER_MODEL
minutes: 40
detector:
  augmentation: {colour_strength: 0.45, grey_probability: 0.03}
refiner:
  optimisation: {learning_rate: 0.001, backbone_learning_rate: 0.004, warmup_steps: 30}
locator:
  min_span: 34
  optimisation: {learning_rate: 0.002, warmup_steps: 20}
robust:
  detector_share: 0.3
  occlusion_probability: 0.7
  heap_probability: 0.05
  shows_progress: false
