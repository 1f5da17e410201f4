"""One solver, and the kinds of evidence that it sums. Poses here are centred on the body."""
