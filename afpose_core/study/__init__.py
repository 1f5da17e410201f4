"""The paper's experiment: train with and without markers, and test each model on both."""
