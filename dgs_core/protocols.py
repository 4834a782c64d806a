"""What the search loop needs from its replaceable parts. All are called from several threads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from dgs_core.records import Evaluation, Reply, Request, Usage

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Generator(Protocol):
    """Writes candidate programs."""

    def check(self) -> None:
        """Raise a `DgsError` if no sample could be had. Spends nothing."""

    def ceiling(self, request: Request) -> Usage | None:
        """The most that the request can consume, or None if this generator is free."""

    def generate(self, request: Request) -> Reply:
        """Make one attempt. Raises `EndpointError`; the caller alone retries."""


class Encoder(Protocol):
    """Maps code to a vector. Making one is instant: `load` does the slow part."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever the vectors may: model, revision, pooling, length limit, precision."""

    @property
    def is_at_hand(self) -> bool:
        """Whether loading needs no download."""

    def load(self) -> None:
        """Get ready, once, or raise a `DgsError`. `encode` and `fingerprint` call it if need be."""

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """`texts x width`. A row depends on its own text alone."""


class Evaluator(Protocol):
    """Scores programs on one set of instances."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever a score may: task source, options, instances, limits, sandbox."""

    @property
    def weights(self) -> tuple[float, ...]:
        """Each instance's weight in the score. They sum to one."""

    @property
    def cpu_limit(self) -> float:
        """The seconds that a program may take on all instances together."""

    def evaluate(self, code: str, subset: Sequence[int] | None = None) -> Evaluation:
        """A bad program is a result; only a broken sandbox or task raises."""


class Trial(Protocol):
    """A method's own way to evaluate a candidate, which may stop early."""

    @property
    def inputs(self) -> object:
        """All that decides the result, besides the program, the evaluator and the encoder."""

    def run(self, code: str, evaluator: Evaluator, encoder: Encoder) -> Evaluation: ...
