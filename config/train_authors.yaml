# The settings of EfficientPose's authors, for a GPU:
#   afpose train DATASET --recipe paper --config train_authors.yaml --out MODEL
# They start from an EfficientDet trained on COCO. afpose starts the backbone from ImageNet, and
# its colour augmentation is its own.
steps: 895000
detector:
  phi: 0
  # The input side for phi = 0 to 6 is 512, 640, 768, 896, 1024, 1280 or 1408.
  input_side: 512
  square_input: true
  levels: [3, 4, 5, 6, 7]
  anchors_per_cell: 9
  rotation: axis_angle
  relative_depth: false
  freeze_up_to_c3: false
  pose_loss: joint
  loss_points: 500
  optimisation:
    method: adamw
    batch_size: 1
    learning_rate: 0.0001
    backbone_learning_rate: 0.0001
    schedule: constant
    warmup_steps: 0
    weight_decay: 0.0
  augmentation:
    roll_deg: 180.0
    pan_deg: 0.0
    scale: [0.7, 1.3]
    crop_probability: 0.0
