"""A study as a Prefect deployment, which this process serves."""

import asyncio
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any
from zoneinfo import available_timezones

import msgspec
from msgspec.structs import replace

from dgs.environment import prepare_environment
from dgs.event_loop import run_to_its_end
from dgs.servers.prefect_server import connected, own_prefect_url
from dgs.studies.conduct import Study
from dgs.studies.design import Request, study_name
from dgs.studies.summary import Schedule, StudyProgress
from dgs_core.errors import InfrastructureError, InputError, unknown_name
from dgs_core.secrets import reason_of
from dgs_core.store.workspace import Workspace

if TYPE_CHECKING:
    from prefect.client.schemas.responses import DeploymentResponse

FLOW = "dgs-schedule"
# A firing inherits this variable. Parameters would show a secret URL to everyone on the server.
REQUEST_VARIABLE = "DGS_SCHEDULED_STUDY"
_POLL_SECONDS = 3


def serve(request: Request, cron: str, timezone: str, progress: StudyProgress) -> Schedule:
    """Returns once the schedule is removed. Ctrl-C pauses it."""
    cron = " ".join(cron.split())
    first = _first_firing(cron, timezone)
    study = Study(request, progress)
    name, expected = study.design.name, study.rehearse()
    schedule = Schedule(name, cron, timezone, f"{request.file} on {socket.gethostname()}", True)
    progress.phase("Starting Prefect")
    with connected(Workspace(request.workspace)), _inherited(replace(request, name=name)):
        taken = _deployments().get(name)
        if taken and taken.description != schedule.source:
            raise InputError(
                f"The schedule {name} exists already, for {taken.description}. "
                f"Choose another --name, or remove it with: dgs schedule --remove {name}"
            )

        def announce() -> None:
            progress.note(expected)
            progress.note(
                f"Serving {name} at {cron!r} ({timezone}), first at {first:%Y-%m-%d %H:%M:%S}. "
                "Each firing is a fresh study, with the whole cap to itself. Ctrl-C stops serving."
            )
            progress.phase("")

        try:
            run_to_its_end(_run_firings(schedule, announce))
        except Exception as error:
            reason = reason_of(error, own_prefect_url())
            raise InfrastructureError(
                f"Prefect failed, so {name} is no longer served: {reason}. Schedule it again."
            ) from error
    return replace(schedule, active=False)


def listed(workspace: Workspace) -> list[Schedule]:
    with _existing(workspace) as deployments:
        return [_schedule(deployment) for _, deployment in sorted(deployments.items())]


def remove(name: str, workspace: Workspace) -> Schedule:
    with _existing(workspace) as deployments:
        if not deployments:
            raise InputError(f"There are no schedules, so none is named {name!r}.")
        if (deployment := deployments.get(study_name(name))) is None:
            raise unknown_name("schedule", name, deployments)
        from prefect import get_client

        with get_client(sync_client=True) as client:
            client.delete_deployment(deployment.id)
        return replace(_schedule(deployment), active=False)


def _first_firing(cron: str, timezone: str) -> datetime:
    if timezone != "UTC" and timezone not in available_timezones():
        raise InputError(f"Unknown time zone {timezone!r}. Give one like UTC or Europe/Paris.")
    prepare_environment()
    from prefect.server.schemas.schedules import CronSchedule

    try:
        return run_to_its_end(CronSchedule(cron=cron, timezone=timezone).get_dates(n=1))[0]
    except (ValueError, IndexError):
        raise InputError(
            f"--cron {cron!r} names no time. Give minute, hour, day, month and weekday in quotes, "
            "such as '0 3 * * *' for 03:00 every day."
        ) from None


@contextmanager
def _inherited(request: Request) -> Iterator[None]:
    """For the firings' processes. Prefect's runner also takes over SIGTERM, and keeps it."""
    from prefect.settings import temporary_settings

    with ExitStack() as stack:
        os.environ[REQUEST_VARIABLE] = msgspec.json.encode(request).decode()
        stack.callback(os.environ.pop, REQUEST_VARIABLE)
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        quiet: dict[Any, Any] = {"logging.level": "CRITICAL"}
        stack.enter_context(temporary_settings(quiet))
        yield


async def _run_firings(schedule: Schedule, announce: Callable[[], None]) -> None:
    import httpx
    from prefect import get_client
    from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
    from prefect.deployments.runner import RunnerDeployment
    from prefect.exceptions import ObjectNotFound
    from prefect.runner import Runner
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from dgs.studies.firing import fire

    # A firing that is due while another runs is dropped. A queue would spend without bound.
    one_at_a_time = ConcurrencyLimitConfig(
        limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
    )
    deployment = RunnerDeployment.from_flow(
        fire,
        schedule.name,
        schedule=Cron(schedule.cron, timezone=schedule.timezone),
        concurrency_limit=one_at_a_time,
        description=schedule.source,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    runner = Runner(query_seconds=_POLL_SECONDS, prefetch_seconds=0, pause_on_shutdown=False)
    deployment_id = await runner.aadd_deployment(deployment)
    announce()
    serving = asyncio.create_task(runner.start())
    async with get_client() as client:
        try:
            while not (await asyncio.wait([serving], timeout=_POLL_SECONDS))[0]:
                # The runner rides out a short outage, and gives up on a long one.
                with suppress(httpx.HTTPError):
                    await client.read_deployment(deployment_id)
            serving.result()
            raise KeyboardInterrupt  # The runner ends by itself only on SIGTERM.
        except ObjectNotFound:
            pass
        finally:
            with suppress(Exception):
                await client.pause_deployment(deployment_id)
            if runner.started:
                await runner.astop()
            else:
                serving.cancel()
            await asyncio.wait([serving])


@contextmanager
def _existing(workspace: Workspace) -> Iterator[dict[str, "DeploymentResponse"]]:
    if own_prefect_url() or workspace.prefect.exists():
        with connected(workspace):
            yield _deployments()
    else:
        yield {}


def _deployments() -> dict[str, "DeploymentResponse"]:
    from prefect import get_client
    from prefect.client.schemas.filters import FlowFilter, FlowFilterName

    with get_client(sync_client=True) as client:
        found = client.read_deployments(flow_filter=FlowFilter(name=FlowFilterName(any_=[FLOW])))
    return {deployment.name: deployment for deployment in found}


def _schedule(deployment: "DeploymentResponse") -> Schedule:
    """Its timing may have been edited, or deleted, on Prefect's pages."""
    timing = deployment.schedules[0] if deployment.schedules else None
    return Schedule(
        deployment.name,
        getattr(timing and timing.schedule, "cron", "-"),
        getattr(timing and timing.schedule, "timezone", None) or "UTC",
        deployment.description or "",
        bool(timing and timing.active) and not deployment.paused,
    )
