"""What a part of an evaluation costs, measured in calls of the heuristic."""

from dgs_evaluators.loading import NATIVE, Task
from dgs_evaluators.sandboxes.base import Limits, Sandbox
from dgs_evaluators.tasks.counting import counting


def seed_calls(task: Task, sandbox: Sandbox, limits: Limits) -> list[int]:
    """How often the seed is called on each training instance; 1 where that cannot be seen."""
    instances = task.train.instances
    if task.format != NATIVE:
        return [1] * len(instances)
    workload = task.workload(instances, counting(task.parts.frame))
    counts = sandbox.run(task.brief.template, workload, limits).answers
    return [max(int(count), 1) for count in counts] or [1] * len(instances)
