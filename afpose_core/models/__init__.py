"""Model folders, and the runtimes that run their networks."""
