"""The work that a command and a node share."""
