"""Distances for the routing tasks, as TSPLIB defines them.

An instance has a `metric`, and either `coordinates` or, under `EXPLICIT`, a `matrix`.
"""

from typing import Any

import numpy as np

_ROWS_AT_ONCE = 256  # bounds the temporary arrays


def _geographic(start: np.ndarray, end: np.ndarray) -> Any:
    def radians(place: np.ndarray) -> Any:
        degrees = np.trunc(place)
        return 3.141592 * (degrees + 5 * (place - degrees) / 3) / 180  # TSPLIB's own pi

    start, end = radians(start), radians(end)
    across = np.cos(start[..., 1] - end[..., 1])
    apart = np.cos(start[..., 0] - end[..., 0])
    together = np.cos(start[..., 0] + end[..., 0])
    cosine = ((1 + across) * apart - (1 - across) * together) / 2
    return np.floor(6378.388 * np.arccos(np.clip(cosine, -1, 1)) + 1)


def _squared(start: np.ndarray, end: np.ndarray) -> Any:
    return (start[..., 0] - end[..., 0]) ** 2 + (start[..., 1] - end[..., 1]) ** 2


UNROUNDED = "unrounded"
METRICS = {
    UNROUNDED: lambda start, end: np.sqrt(_squared(start, end)),
    "EUC_2D": lambda start, end: np.floor(np.sqrt(_squared(start, end)) + 0.5),
    "CEIL_2D": lambda start, end: np.ceil(np.sqrt(_squared(start, end))),
    "ATT": lambda start, end: np.ceil(np.sqrt(_squared(start, end) / 10)),
    "MAN_2D": lambda start, end: np.floor(np.abs(start - end).sum(-1) + 0.5),
    "MAX_2D": lambda start, end: np.floor(np.abs(start - end).max(-1) + 0.5),
    "GEO": _geographic,
}


def node_count(instance: dict[str, Any]) -> int:
    return len(instance["matrix" if instance["metric"] == "EXPLICIT" else "coordinates"])


def distances(instance: dict[str, Any], origins: np.ndarray, targets: np.ndarray) -> Any:
    """From each origin to its target; the two index arrays are broadcast."""
    if instance["metric"] == "EXPLICIT":
        return instance["matrix"][origins, targets]
    places = instance["coordinates"]
    return METRICS[instance["metric"]](places[origins], places[targets])


def full_matrix(instance: dict[str, Any]) -> np.ndarray:
    """A new `nodes x nodes` matrix with a zero diagonal."""
    nodes = np.arange(node_count(instance))
    matrix = np.empty((nodes.size, nodes.size))
    for first in range(0, nodes.size, _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        matrix[rows] = distances(instance, nodes[rows, None], nodes)
    np.fill_diagonal(matrix, 0)
    return matrix


def embedded(matrix: np.ndarray) -> np.ndarray:
    """Points in the plane with about these distances (classical multidimensional scaling)."""
    squared = ((matrix + matrix.T) / 2) ** 2
    centred = squared - squared.mean(axis=0) - squared.mean(axis=1)[:, None] + squared.mean()
    values, vectors = np.linalg.eigh(-centred / 2)
    points = vectors[:, :-3:-1] * np.sqrt(np.maximum(values[:-3:-1], 0))
    # The signs and last digits of eigenvectors differ between machines.
    points *= np.sign(points[np.abs(points).argmax(axis=0), [0, 1]])
    grid = matrix.max() * 1e-6
    return np.asarray(np.round(points / grid) * grid + 0.0)
