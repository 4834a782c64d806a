"""Points Prefect's client at the user's own server, or else at the workspace's."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from dgs.environment import child_environment, prepare_environment
from dgs.servers.local import Address, LocalServer
from dgs_core.errors import InfrastructureError
from dgs_core.secrets import reason_of, redact_url
from dgs_core.store.files import writing
from dgs_core.store.workspace import Workspace

_SERVER_SETTINGS = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    # Prefect rounds this down, and at 0 seconds its server spins on a whole core.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    # Task runs are recorded all the same. Their raw events would triple the database.
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
}


def own_prefect_url() -> str | None:
    return os.environ.get("PREFECT_API_URL") or None


@contextmanager
def local_prefect(
    workspace: Workspace, meanwhile: Callable[[], object] | None = None
) -> Iterator[tuple[Address, Callable[[], None]]]:
    """The address at once, and a function that waits until the server answers there."""
    server, has_served = LocalServer(workspace.prefect), workspace.prefect / "has-served"

    def command(address: Address) -> tuple[Sequence[str], Mapping[str, str]]:
        if not has_served.exists():
            # It holds nothing yet, and Prefect cannot finish one whose making was cut short.
            for leftover in workspace.prefect.glob("prefect.db*"):
                leftover.unlink()
        settings = _SERVER_SETTINGS | {
            "PREFECT_HOME": str(workspace.prefect),
            "PREFECT_SERVER_API_AUTH_STRING": address.login,
            "PREFECT_SERVER_UI_API_URL": f"{address.url}/api",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(workspace.prefect / "ui"),
        }
        start = ["-m", "prefect", "server", "start", "--host", "127.0.0.1"]
        return [*start, "--port", str(address.port)], child_environment(settings, without="PREFECT")

    def wait_until_healthy() -> None:
        server.wait_until_healthy(f"{address.url}/api/health", meanwhile)
        with writing(has_served):
            has_served.touch()

    with server.in_use(command) as address:
        yield address, wait_until_healthy


@contextmanager
def connected(workspace: Workspace, meanwhile: Callable[[], object] | None = None) -> Iterator[str]:
    """Inside, flows and tasks go to a healthy server, silently. Gives the address of its pages.

    `meanwhile` is called if a new server is still starting once Prefect is imported.
    """
    prepare_environment()
    own = own_prefect_url()
    with ExitStack() as stack:
        # The journal is the record, so a run should not wait minutes for a dead server.
        updates: dict[Any, Any] = {"client.max_retries": 2}
        updates["telemetry.enable_resource_metrics"] = False
        wait_until_healthy = _check_own_server
        if own:
            updates["api.url"] = own
        else:
            address, wait_until_healthy = stack.enter_context(local_prefect(workspace, meanwhile))
            updates["api.url"] = f"{address.url}/api"
            updates["api.auth_string"] = address.login
            updates["ui_url"] = address.url
            updates["client.server_version_check_enabled"] = False

        import prefect.main  # noqa: F401  (it configures logging, so it precedes `_silenced`)
        from prefect.settings import temporary_settings

        forgotten: list[Any] = [] if own else ["api.key"]
        settings = stack.enter_context(temporary_settings(updates, restore_defaults=forgotten))
        stack.enter_context(_silenced())
        wait_until_healthy()
        yield redact_url((settings.ui_url or updates["api.url"].removesuffix("/api")).rstrip("/"))


def _check_own_server() -> None:
    from prefect import get_client

    url = own_prefect_url() or ""
    try:
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)
    except Exception as error:
        reason = reason_of(error, url)
        raise InfrastructureError(
            f"The Prefect server at {redact_url(url)} cannot be used: {reason}. "
            "Start it, unset PREFECT_API_URL to use a local one, or pass --engine inline."
        ) from None


@contextmanager
def _silenced() -> Iterator[None]:
    names = [name for name in list(logging.root.manager.loggerDict) if name.startswith("prefect")]
    before = {logger: (logger.level, logger.disabled) for logger in map(logging.getLogger, names)}
    for logger in before:
        # The level reaches loggers that are made later, but Prefect's internal ones ignore it.
        logger.setLevel(logging.CRITICAL + 1)
        logger.disabled = True
    try:
        yield
    finally:
        for logger, (level, disabled) in before.items():
            logger.setLevel(level)
            logger.disabled = disabled
