"""A pytest plugin whose `training` fixture traces a loop on the simulated GPU.

PYTEST_DONT_REWRITE, as the tests import its constants before pytest loads it.
"""

import subprocess

import pytest

STEPS = 40
SLOW_STEP = 25
MARKED = ("--frame", "train_step", "--phase", "load_batch,forward,attention,backward,optimise")


class Training:
    """@habits are the options of programs/marker_training.c."""

    def __init__(self, session, simulator):
        self._session = session
        self._program = simulator.build("marker_training.c")
        self._environment = simulator.environment()

    def launch(self, habits, *options, **popen):
        command = [self._program, *habits]
        return self._session.launch(command, *options, env=self._environment, **popen)

    def attach_late(self, *options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self._session.spawn([self._program, "late"], env=self._environment, **pipes)
        assert process.stdout.readline() == b"ready\n"
        run = self._session.attach(process.pid, *options)
        process.communicate()
        return run

    def report(self, habits, *options):
        run = self.launch(habits, *options, output="trace.bgt").wait()
        return self._session.run("report", run.capture).stdout


@pytest.fixture
def training(session, simulator):
    return Training(session, simulator)
