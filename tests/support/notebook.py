"""A real IPython kernel, run cell by cell."""

import os
import re
import signal
from contextlib import contextmanager
from textwrap import dedent

from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook


class Notebook:
    def __init__(self, client):
        self._client = client
        self._awaited = None
        process = client.process_message

        def observed(message, *arguments):
            if message["msg_type"] == "update_display_data":
                self._on_update(message["content"]["data"]["text/plain"])
            return process(message, *arguments)

        client.process_message = observed

    def run(self, code, *, may_fail=False):
        """The cell as the notebook would store it."""
        cells = self._client.nb.cells
        cells.append(new_code_cell(dedent(code).strip()))
        cell = self._client.execute_cell(cells[-1], len(cells) - 1)
        assert may_fail or not error_of(cell), error_of(cell)
        return cell

    def value(self, code):
        """What the cell's last line shows."""
        [result] = [o for o in self.run(code).outputs if o.output_type == "execute_result"]
        return result.data["text/plain"]

    def interrupt_on(self, pattern):
        """Once, when a running cell's display first shows this."""
        self._awaited = pattern

    def _on_update(self, text):
        if self._awaited and re.search(self._awaited, text):
            self._awaited = None
            # As Jupyter does it: the kernel's child processes get the signal too.
            os.killpg(self._client.km.provisioner.pgid, signal.SIGINT)


def error_of(cell):
    return "\n".join(line for output in cell.outputs for line in output.get("traceback", ()))


@contextmanager
def notebook_in(folder, **variables):
    # A kernel of this Python, whatever kernels and profiles the developer has.
    homes = {name: str(folder / ".jupyter") for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR")}
    manager = AsyncKernelManager()
    manager.kernel_spec_manager.kernel_dirs = []
    client = NotebookClient(new_notebook(), km=manager, allow_errors=True, timeout=300)
    # Under this variable ipykernel leaves the descriptors alone, which it does for no user.
    environment = {k: v for k, v in os.environ.items() if k != "PYTEST_CURRENT_TEST"}
    with client.setup_kernel(cwd=folder, env=environment | homes | variables, cleanup_kc=True):
        yield Notebook(client)
