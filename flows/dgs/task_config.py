"""The configuration file in another tool's task folder. What the user gives wins over it."""

from dgs.progress import Progress
from dgs_core.config import Settings
from dgs_core.configure import Values
from dgs_core.errors import InputError
from dgs_core.generators.mixture import model_weights
from dgs_core.methods import is_tuning
from dgs_core.records import Evaluation
from dgs_core.secrets import redact_url
from dgs_evaluators.loading import Task, suggested_settings

# As a model's name, it stands for the models in the file.
CONFIG = "config"
_OF_THE_ENDPOINT = ("llm.model", "llm.base_url")


def with_task_config(values: Values) -> Values:
    """A folder may be a stranger's, and list any model: only `--llm config` takes its endpoint."""
    suggested = suggested_settings(values["task"])
    asked, offered = values.get("llm.model"), suggested.llm.get("llm.model")
    if asked == CONFIG:
        if not offered:
            raise InputError(f"--llm {CONFIG} needs a task whose config.yaml names a model.")
        return suggested.values | suggested.llm | values | {"llm.model": offered}
    llm = {k: v for k, v in suggested.llm.items() if k not in _OF_THE_ENDPOINT}
    return suggested.values | (llm if asked else {}) | values


def key_in_task_config(settings: Settings) -> str | None:
    """The file's key, for the file's own models at the file's own endpoint and nowhere else."""
    suggested = suggested_settings(settings.task)
    url, offered = suggested.llm.get("llm.base_url"), suggested.llm.get("llm.model")
    is_its_endpoint = (url and redact_url(url)) == settings.llm.base_url
    is_its_model = offered and settings.llm.model and _names(settings.llm.model) <= _names(offered)
    return suggested.api_key if is_its_endpoint and is_its_model else None


def announce(task: Task, settings: Settings, seed: Evaluation, progress: Progress) -> None:
    """What a user of the other tool would not expect."""
    suggested = suggested_settings(task.source)
    if ignored := [*suggested.ignored, *task.ignored]:
        progress.warn(f"These settings of the task are ignored: {', '.join(ignored)}.")
    offered = suggested.llm.get("llm.model")
    if offered and not settings.llm.model and not is_tuning(settings):
        progress.warn(f"The task's models, {offered}, are asked only with --llm {CONFIG}.")
    url = suggested.llm.get("llm.base_url")
    if url and settings.llm.model and redact_url(url) != settings.llm.base_url:
        progress.warn(f"The task's endpoint, {redact_url(url)}, is used only with --llm {CONFIG}.")
    if seed.failure:
        progress.warn(f"The task's template has no score. {seed.failure.message}")


def _names(models: str) -> set[str]:
    return set(model_weights(models))
