"""From results to topics: poses, RViz markers, pictures and diagnostics."""
