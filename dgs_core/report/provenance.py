"""What a run rested on: where it came from, where it ran, and its settings."""

from collections.abc import Iterator

import msgspec

from dgs_core.config import Settings
from dgs_core.configure import to_settings
from dgs_core.methods import PRESETS
from dgs_core.report.page import Table
from dgs_core.store.history import History


def origins(history: History) -> Table:
    started = history.started
    rows = [("Study", started.study)] if started.study else []
    rows += [("Forked", f"from run {f.run_id} at step {f.step}, {f.stage}") for f in started.forks]
    for opened in history.openings:
        versions = ", ".join(f"{name} {number}" for name, number in opened.versions.items())
        rows += [("Software", f"{versions}, engine {opened.engine}")]
        rows += [("Sandbox", opened.sandbox_identity)]
    rows += [(f"SHA-256 of {name}", digest) for name, digest in started.task.sources.items()]
    rows += [(f"Digest of {name}", digest) for name, digest in started.task.instances.items()]
    return Table((), list(dict.fromkeys(rows)))


def settings(history: History) -> Table:
    """Those that differ from the method's defaults, and then each later change."""
    method = history.settings.method
    # A user's own method has no defaults of its own, and its file must not be run here.
    usual = to_settings({"task": "", "method": method}) if method in PRESETS else Settings("", "")
    rows, before = [], dict(_flat(msgspec.to_builtins(usual))) | {"method": ""}
    for epoch in history.epochs:
        now = dict(_flat(msgspec.to_builtins(epoch.settings)))
        changed = (name for name in now if now[name] != before.get(name))
        rows += [(name, now[name], str(epoch.step)) for name in changed]
        before = now
    note = "All others have the method's defaults."
    return Table(("Setting", "Value", "From step"), rows, (2,), note)


def _flat(tree: dict[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            yield prefix + name, text
