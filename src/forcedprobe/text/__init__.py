"""Text for people: a terminal, a notebook, and names for paths that are safe to share."""
