from contextlib import closing

import pytest

from dgs_evaluators.sandboxes import open_sandbox
from support.runs import SANDBOX


@pytest.fixture(scope="module")
def sandbox():
    with closing(open_sandbox(SANDBOX)) as opened:
        yield opened
