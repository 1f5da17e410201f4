"""The refiner's labelled crops and loss, for the robust recipe."""
