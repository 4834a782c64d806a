import pytest

from support.runs import ONE_LONG_INSTANCE


@pytest.fixture
def long_task(tmp_path):
    path = tmp_path / "long.py"
    path.write_text(ONE_LONG_INSTANCE)
    return path
