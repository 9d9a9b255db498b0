"""Directions of vectors."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each scaled to length 1, along the last axis. A zero vector stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
