"""Fixtures that the live tests share."""

import pytest

pytest.register_assert_rewrite("harness")

from harness import Session


@pytest.fixture
def session(tmp_path, tmp_path_factory):
    """Runs the product and its targets in an empty folder."""
    started = Session(tmp_path, tmp_path_factory.mktemp("logs"))
    yield started
    started.close()
