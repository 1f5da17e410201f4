"""The kinds of evidence about a pose. Each follows `fit.Modality`."""
