"""The locator's labelled patches and loss, for the robust recipe."""
