"""Training a model.

A recipe in `recipes` has one stage for each network: `efficientpose`, or `refiner` and `locator`,
which learn from the images of `synthesis`. `optimisation` runs each stage, and `validation` then
measures the result.
"""
