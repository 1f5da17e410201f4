"""Training any one network: the loop, its batches, the optimiser and checkpoints."""
