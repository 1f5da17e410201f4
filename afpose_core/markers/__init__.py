"""Finding fiducial markers, and removing them from frames and datasets.

A frame goes from `detection` to `removal`, which asks one of the `inpainters` for new pixels and
checks the result. `batch` does that for a whole dataset or bag. `boards` describes known boards.
"""
