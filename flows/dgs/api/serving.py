"""`ui`, `stop` and `mirror`: the servers beside the runs."""

from msgspec import Struct

from dgs_core.errors import DgsError
from dgs_core.store.workspace import StrPath, Workspace
from dgs_core.summary import RunName, run_name

_UI_HOURS = 12


class Page(Struct, frozen=True):
    """`login` is `user:password`, or None for a server of the user's own."""

    url: str
    login: str | None = None


class Pages(Struct, frozen=True):
    prefect: Page
    mlflow: Page


def ui(*, workspace: StrPath | None = None) -> Pages:
    """Serve Prefect's and MLflow's pages on loopback, for twelve hours or until `stop`."""
    from dgs.servers.local import LocalServer
    from dgs.servers.mlflow_server import local_mlflow
    from dgs.servers.prefect_server import connected, own_prefect_url
    from dgs_core.secrets import redact_url
    from dgs_mlflow.link import own_tracking_uri

    place = Workspace(workspace)
    with connected(place) as url:
        server = LocalServer(place.prefect)
        address = None if own_prefect_url() else server.address()
        if address:
            server.keep_for(_UI_HOURS * 3600)
        prefect = Page(url, address.login if address else None)
    if own := own_tracking_uri():
        return Pages(prefect, Page(redact_url(own)))
    with local_mlflow(place) as address:
        LocalServer(place.tracking).keep_for(_UI_HOURS * 3600)
        return Pages(prefect, Page(address.url, address.login))


def stop(*, workspace: StrPath | None = None) -> list[str]:
    """Stop this workspace's servers. Returns the names of those that were running."""
    from dgs.servers.local import LocalServer

    place = Workspace(workspace)
    servers = {"Prefect": LocalServer(place.prefect), "MLflow": LocalServer(place.tracking)}
    if servers["Prefect"].process() and servers["Prefect"].is_in_use():
        raise DgsError("A run or a schedule is using the Prefect server. Stop that first.")
    return [name for name, server in servers.items() if server.stop()]


def mirror(*runs: RunName, workspace: StrPath | None = None) -> list[str]:
    """Bring MLflow up to date from the journals of these runs, or of all. Returns their ids."""
    from dgs.tracking import MirrorProcess

    place = Workspace(workspace)
    folders = [place.find(run_name(run)) for run in runs] or place.runs()
    run_ids = [folder.run_id for folder in folders]
    if run_ids:
        MirrorProcess(place, run_ids).finish()
    return run_ids
