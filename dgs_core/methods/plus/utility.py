"""The utility surrogate: ridge regression from a program's vector to its score's normal rank."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from safetensors.numpy import load, save
from scipy.special import ndtri

Floats = NDArray[np.float64]

# Of the mean squared distance from the centre. It also stands for the error of an estimate.
_NOISE = 0.5
# So that the last bits of a matrix product decide nothing.
_DECIMALS = 5


@dataclass(frozen=True)
class Utility:
    """`scores` rise, and `ranks` are their utilities: one very bad program cannot flatten these."""

    weights: NDArray[np.float16]
    centre: NDArray[np.float16]
    scores: Floats
    ranks: Floats

    @classmethod
    def fit(cls, vectors: NDArray[np.float32], scores: ArrayLike) -> Self:
        distinct, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
        ranks = ndtri((counts.cumsum() - (counts - 1) / 2) / (len(places) + 1))
        centre = vectors.mean(axis=0, dtype=np.float64).astype(np.float16)
        centred = vectors.astype(np.float64) - centre
        products = centred @ centred.T
        noise = _NOISE * max(products.diagonal().mean(), 1e-3)
        weights = np.linalg.solve(products + noise * np.eye(len(places)), ranks[places]) @ centred
        return cls(weights.astype(np.float16), centre, distinct.astype(np.float64), ranks)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(**load(data))

    def to_bytes(self) -> bytes:
        return save(asdict(self))

    def predict(self, vectors: NDArray[np.float32]) -> Floats:
        centred = vectors.astype(np.float64) - self.centre
        predicted: Floats = (centred @ self.weights.astype(np.float64)).round(_DECIMALS)
        return predicted

    def of_scores(self, scores: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(scores), self.scores, self.ranks))

    def as_score(self, utility: float) -> float:
        return float(np.interp(utility, self.ranks, self.scores))
