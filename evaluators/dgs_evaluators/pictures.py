"""Runs a task's `draw`, on a figure that nothing else shares."""

import io
import warnings
from copy import deepcopy
from typing import Any

from dgs_evaluators.loading import Task

_INCHES, _DOTS_PER_INCH = (5.0, 4.0), 100


def draw_picture(task: Task, instance: Any, solution: Any) -> bytes:
    """A PNG. The same solution gives the same bytes."""
    from matplotlib.figure import Figure

    assert task.parts.draw
    figure = Figure(_INCHES, _DOTS_PER_INCH, layout="constrained")
    image = io.BytesIO()
    doing = "drawing a solution"
    # `running` admits one thread at a time, which Matplotlib's fonts need too.
    with task.file.running(doing, culprit=task.parts.draw), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        task.parts.draw(figure.add_subplot(), deepcopy(instance), solution)
        figure.savefig(image, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
    return image.getvalue()
