from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
CAT_MODEL = REPOSITORY / "models" / "linemod_cat"
MESH_MODEL = REPOSITORY / "models" / "linemod_cat_from_mesh"
PAPER_MODEL = REPOSITORY / "models" / "linemod_cat_paper"
DEMO_MODEL = REPOSITORY / "afpose_ros" / "demo" / "model"
DRILLER_MODEL = REPOSITORY / "models" / "lmo_driller_from_mesh"
LINEMOD_CAMERA = "572.4114,573.57043,325.2611,242.04899"

# SOAP would take far longer to trace than these runs take.
TINY_SETTINGS = """
detector:
  input_side: 64
  start: random
  optimisation: {method: adamw, batch_size: 2, warmup_steps: 0}
locator: {width: 2, optimisation: {method: adamw, batch_size: 2, showings: 1, warmup_steps: 0}}
refiner:
  crop_pixels: 32
  start: random
  optimisation: {method: adamw, batch_size: 2, warmup_steps: 0}
robust: {scenery_stock: 4, hard_cases: 8}
"""
