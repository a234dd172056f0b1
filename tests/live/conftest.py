"""Fixtures that the live tests share."""

import fcntl
import os
import signal
import tempfile
import termios
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "kernels_service", "puppet")

from harness import Session
from puppet import Puppets
from stage import Stage


@pytest.fixture
def session(tmp_path, tmp_path_factory):
    """Runs the product and its targets in an empty folder."""
    started = Session(tmp_path, tmp_path_factory.mktemp("logs"))
    yield started
    started.close()


@pytest.fixture(scope="session")
def stage():
    with tempfile.TemporaryDirectory(prefix="bpftrace-gpu-tests-") as folder:
        yield Stage(Path(folder))


@pytest.fixture
def puppets(session, stage):
    started = Puppets(session, stage)
    yield started
    started.close()


@pytest.fixture
def terminal():
    """The keyboard of a terminal, and Popen's arguments for a process in its foreground."""
    keyboard, device = os.openpty()

    def come_to_the_foreground():
        fcntl.ioctl(device, termios.TIOCSCTTY, 0)
        # A script that starts the tests in the background leaves it ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    yield keyboard, {"preexec_fn": come_to_the_foreground}
    os.close(keyboard)
    os.close(device)
