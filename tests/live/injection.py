"""A pytest plugin whose `injector` fixture calls inject_agent() without the rest of the product.

PYTEST_DONT_REWRITE
"""

import contextlib
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import BUILD, PATIENCE_S, environment, require, require_root, wait_until
from machine import AS_NOBODY
from stage import C_FLAGS, PROGRAMS
from test_container import seccomp_filter

AGENT = BUILD / "libbpftrace-gpu-agent.so"


def proc(pid, name):
    return Path(f"/proc/{pid}/{name}").read_text()


def agent_threads(pid):
    names = []
    for path in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            names.append((path / "comm").read_text())
    return names.count("bpftrace-gpu\n")


def container(session, *options):
    """The words that run a command in a rootless container, which cannot see the agent's file."""
    require(shutil.which("bwrap"), "no bubblewrap: run tools/setup test")
    (session.folder / "filter").write_bytes(seccomp_filter())
    links = [word for name in ("lib", "lib64") for word in ("--symlink", f"usr/{name}", name)]
    return [
        *("sh", "-c", 'exec "$@" 9<filter', "sh", *AS_NOBODY, "bwrap", *links, *options),
        *("--ro-bind", "/usr", "/usr", "--chdir", "/"),
        *("--unshare-all", "--cap-drop", "ALL", "--seccomp", "9"),
    ]


def measured(output):
    """The count of ptrace requests, and the longest borrowing in microseconds."""
    return tuple(map(int, re.findall(r"steps (\d+) borrowed_us (\d+)", output)[-1]))


class Injector:
    def __init__(self, session, stage):
        self._session = session
        self._driver = stage.build_with_stages("inject_driver.c")
        self._steps = stage.folder / "inject_steps.so"
        self._agent = shutil.copy(AGENT, session.folder)
        if not self._steps.exists():
            shared = ["gcc", *C_FLAGS, "-fPIC", "-shared", PROGRAMS / "inject_steps.c"]
            subprocess.run([*shared, "-o", self._steps], check=True)

    def environment(self, *interference):
        """For a tracer; inject_steps.c says what the numbers mean."""
        return environment(LD_PRELOAD=self._steps, INJECT_STEP=" ".join(map(str, interference)))

    def target(self, command, **popen):
        """Starts a program, and waits for its first line."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = self._session.spawn(command, text=True, **pipes, **popen)
        assert process.stdout.readline() == "ready\n"
        return process

    def start(self, pid, *interference, agent=None, wrapper=()):
        command = [*wrapper, self._driver, pid, agent or self._agent]
        env = self.environment(*interference)
        return self._session.spawn(command, env=env, stdout=subprocess.PIPE, text=True)

    @staticmethod
    def outcome(driver):
        """None if it was killed."""
        output = driver.communicate(timeout=PATIENCE_S)[0]
        if driver.returncode:
            return None
        error, cause = output.splitlines()[0].split(" ", 1)
        return SimpleNamespace(error=int(error), cause=cause, steps=measured(output)[0])

    def run(self, pid, *interference, **options):
        return self.outcome(self.start(pid, *interference, **options))

    def inject(self, pid):
        outcome = self.run(pid)
        assert outcome.error == 0, outcome.cause
        wait_until(lambda: agent_threads(pid) == 1, "the agent's thread")
        return outcome


@pytest.fixture
def injector(session, stage):
    require_root()
    return Injector(session, stage)
