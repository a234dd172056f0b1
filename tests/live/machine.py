"""A pytest plugin whose `machine` fixture is a host of the test's own, for tracing all of it.

-a probes what every visible process maps. In a pid namespace it sees only the test's processes,
and in a mount namespace the test may mount what it likes.

PYTEST_DONT_REWRITE, as tests import it before it is loaded as a plugin.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest

from harness import BUILD, NOBODY, Session, Trace, environment, require, require_root, wait_until
from puppet import Puppets, call_command

FREE = "cuMemFree_v2"
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
METHODS = ["session", "multi", "tracefs"]


def enter_pid_namespace(path):
    """For the children that this thread starts from now on."""
    with open(path) as namespace:
        assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0


def free_at_once(library, first, count=1):
    """Puppet commands that load a driver and call it with no wait between."""
    return f"open {library}", call_command(FREE, first, count=count)


def wait_until_probed(pid, library):
    """A probe leaves the process with a private copy of a page of the library's code."""

    def probed():
        smaps = Path(f"/proc/{pid}/smaps").read_text()
        mappings = [part for part in smaps.split(" r-xp ")[1:] if library.name in part[:400]]
        return any(part.split("Anonymous:")[1].split()[0] != "0" for part in mappings)

    wait_until(probed, "the probes")
    # They go on one at a time.
    time.sleep(0.3)


def labels(trace):
    """Each process's pid and labels, in the order of their first calls."""
    named = (event for event in trace.events if event["name"] == "process_name")
    return [event["args"] | {"pid": event["pid"]} for event in named]


def stop(run):
    """The trace, after Ctrl-C."""
    run.process.send_signal(signal.SIGINT)
    return Trace(run.wait().output, check=False)


def read_capture(session, capture):
    output = session.folder / "exported.json"
    session.run("export", capture, "-f", "-o", output)
    return Trace(output, check=False)


class Machine(Session):
    """Programs see its pids; a Popen's pid is still the real host's."""

    def __init__(self, folder, logs, stage):
        super().__init__(folder, logs)
        self.puppets = Puppets(self, stage)
        self.puppet_program = stage.build("puppet.c")
        # The shell, unlike cat, reaps orphans.
        self._unshare = subprocess.Popen(
            ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", "echo; cat; :"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._unshare.stdout.readline(), "unshare failed"
        self._proc = Path(f"/proc/{self._unshare.pid}")

    def spawn(self, command, **popen):
        enter = ["nsenter", f"--mount={self._proc}/ns/mnt", "env", "-C", self.folder]
        enter_pid_namespace(self._proc / "ns/pid_for_children")
        try:
            return super().spawn([*enter, *command], **popen)
        finally:
            enter_pid_namespace("/proc/self/ns/pid")

    def shell(self, script):
        assert self.spawn(["sh", "-ec", script]).wait() == 0, script

    def install_driver(self, driver):
        """Lists it in the loader's cache."""
        self.shell(
            "mount -t tmpfs cache /var/cache/ldconfig;"
            f"echo {driver.parent} >conf; ldconfig -X -i -f conf -C cache;"
            "mount --bind cache /etc/ld.so.cache"
        )

    def outside(self, path):
        """How the test reaches a file on one of the machine's mounts."""
        return self._proc / "root" / path.relative_to("/")

    def trace_all(self, *options, output=None, **popen):
        scope = [] if "--cgroup" in options else ["-a"]
        return self._record([*scope, *options], output, popen)

    def puppet(self, *first, wrapper=(), **variables):
        """A puppet with no CUDA, once it has run the commands @first straight from its start."""
        command = [*wrapper, self.puppet_program, ";".join(first)]
        puppet, command, popen = self.puppets._prepare(command, environment(**variables))
        puppet.process = self.spawn(command, **popen)
        for _ in first:
            puppet.receive()
        puppet.pid = puppet.who().pid
        return puppet

    def close(self):
        self.puppets.close()
        super().close()
        self._unshare.communicate()


@pytest.fixture
def machine(tmp_path, tmp_path_factory, stage):
    require_root()
    started = Machine(tmp_path, tmp_path_factory.mktemp("logs"), stage)
    yield started
    started.close()


@pytest.fixture
def driver(tmp_path_factory):
    """A copy of the simulated driver that nothing has probed yet."""
    return Path(shutil.copy(BUILD / "simgpu/libcuda.so.1", tmp_path_factory.mktemp("driver")))


class Cgroup:
    def __init__(self, mount, name):
        self.name = name
        self.folder = Path(mount + name)
        self.folder.mkdir()
        self.wrapper = ["sh", "-c", f'echo 0 >{self.folder}/cgroup.procs && exec "$@"', "sh"]
        self._mount = mount
        self._children = []

    def child(self, name):
        self._children.append(Cgroup(self._mount, f"{self.name}/{name}"))
        return self._children[-1]

    def add(self, process):
        (self.folder / "cgroup.procs").write_text(str(process.pid))

    def remove(self):
        (self.folder / "cgroup.kill").write_text("1")
        events = self.folder / "cgroup.events"
        wait_until(lambda: "populated 0" in events.read_text(), "the cgroup to empty")
        for child in self._children:
            child.remove()
        self.folder.rmdir()


@pytest.fixture
def cgroup():
    """A new cgroup v2 beneath ours."""
    require_root()
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    mount = next((fields[1] for fields in mounts if fields[2] == "cgroup2"), None)
    require(mount, "cgroup v2 is not mounted")
    ours = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    made = Cgroup(mount, os.path.join(ours, f"bpftrace-gpu-test-{uuid.uuid4().hex[:8]}"))
    yield made
    made.remove()
