"""The pose node between its inputs and its outputs: estimating, and answering requests."""
