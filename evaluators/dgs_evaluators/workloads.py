"""Packs a task's frame and instances for the sandbox."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from dgs_core.records import TaskBrief
from dgs_evaluators.harness.classes import by_outline
from dgs_evaluators.sandboxes.base import Workload
from dgs_evaluators.task_file import TaskFile
from dgs_evaluators.tasks.replay import Frame
from dgs_evaluators.tasks.restart import restarting


def pack(
    file: TaskFile,
    brief: TaskBrief,
    frame: Frame,
    instances: Sequence[Any],
    shared: tuple[int | str, ...] | None,
) -> Workload:
    payload = _payload(file, brief.template, frame, list(instances))
    name = hashlib.sha256(payload).hexdigest()
    return Workload(name, payload, len(instances), brief.function_name, shared)


def _payload(file: TaskFile, template: str, frame: Frame, instances: list[Any]) -> bytes:
    """See `Workload.payload`."""
    if file.built_in:
        return file.pickle((frame, instances))
    met: list[object] = []
    file.pickle(frame, met)
    frame = partial(restarting(frame, met))
    file.pickle(instances, met)
    own = {file.module.__name__, *file.siblings}
    classes = (value for value in met if isinstance(value, type) and value.__module__ in own)
    vars(frame)["task_classes"] = by_outline(template, classes)
    return file.pickle((frame, instances))
