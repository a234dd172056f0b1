"""A pytest plugin whose `agent` fixture traces marked programs with its own copy of the agent."""

import json
import shutil
import subprocess
from collections import Counter
from types import SimpleNamespace

import pytest

from harness import BINARY, BUILD, environment, installed, perfetto_rows
from stage import C_FLAGS, PROGRAMS

LIBRARY = BUILD / "libbpftrace-gpu-agent.so"

# In hex, so that no name is changed on its way out of Perfetto.
SLICES = """
    select id, parent_id, category, hex(name) as name, ts, ts + dur as finish,
        hex(extract_arg(arg_set_id, 'args.domain')) as domain,
        extract_arg(arg_set_id, 'args.source') as source,
        extract_arg(arg_set_id, 'args.index') as position,
        extract_arg(arg_set_id, 'args.unfinished') as unfinished
    from slice order by ts, depth"""
COUNTERS = """
    select name, cast(value as text) as value
    from counter join counter_track on counter_track.id = track_id order by ts"""


class Markers:
    """A trace as the real Perfetto imports it. Slices are in the order of their starts."""

    def __init__(self, run):
        self.run = run
        self.document = json.loads(run.output.read_bytes())
        self.other = self.document["otherData"]
        rows, samples = perfetto_rows(run.output, SLICES, COUNTERS)
        self._slices = {row["id"]: SimpleNamespace(**row) for row in rows}
        for each in self._slices.values():
            each.name = bytes.fromhex(each.name).decode()
            each.domain = bytes.fromhex(each.domain).decode()
        self.phases, self.frames, self.marks, self.gaps = (
            [each for each in self._slices.values() if each.category == category]
            for category in ("phase", "frame", "mark", "gap")
        )
        self.counters = {}
        for sample in samples:
            self.counters.setdefault(sample["name"], []).append(float(sample["value"]))

    def path(self, phase):
        """Such as "outer/inner", by Perfetto's own nesting."""
        parent = self._slices.get(phase.parent_id)
        return f"{self.path(parent)}/{phase.name}" if parent else phase.name

    def paths(self, leaving_out=()):
        """How often each domain and path occurs."""
        kept = (phase for phase in self.phases if phase.name not in leaving_out)
        return Counter((phase.domain, self.path(phase)) for phase in kept)

    def in_order_of(self, edge, names):
        """Those phases' names, by "ts" or "finish"."""
        chosen = (phase for phase in self.phases if phase.name in names)
        return [phase.name for phase in sorted(chosen, key=lambda phase: getattr(phase, edge))]

    def counter(self, name):
        (values,) = (values for track, values in self.counters.items() if name in track)
        return values

    def anomalies(self):
        return {kind: count for kind, count in self.other["marker_anomalies"].items() if count}


class Agent:
    def __init__(self, session, folder):
        self._session = session
        self.folder = folder
        self.binary = folder / BINARY.name
        self.library = folder / LIBRARY.name
        if not folder.exists():
            folder.mkdir()
            shutil.copy(BINARY, folder)
            shutil.copy(LIBRARY, folder)

    @staticmethod
    def itt_flags():
        prefix = installed("itt")
        return ["-isystem", prefix / "include", prefix / "lib/libittnotify.a", "-ldl", "-pthread"]

    @staticmethod
    def nvtx_flags(version=13):
        return ["-isystem", installed(f"nvtx-{version}") / "targets/x86_64-linux/include", "-ldl"]

    def build(self, source, *flags, name=None, compiler="gcc"):
        """Compiles a file of programs/, at -O2 unless @flags differ. Another build needs a name."""
        program = self.folder / (name or source.split(".")[0])
        if not program.exists():
            command = [compiler, *C_FLAGS, PROGRAMS / source, *flags, "-o", program]
            subprocess.run(command, check=True)
        return program

    def settings(self):
        """What `bpftrace-gpu env` tells a service to set."""
        lines = self._session.run("env", binary=self.binary).stdout.splitlines()
        return dict(line.split("=", 1) for line in lines)

    def launch(self, command, *options, env=None):
        """The run, once it has ended."""
        env = env or environment()
        return self._session.launch(command, *options, binary=self.binary, env=env).wait()

    def attach(self, command, *options, env):
        """Starts a program, and traces it once it is at its gate. The process and the run."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self._session.spawn(command, env=env, **pipes)
        assert process.stdout.readline() == b"ready\n"
        return process, self._session.attach(process.pid, *options, binary=self.binary)

    def trace(self, command, *options, how="launched", env=None):
        """@how may also be "attached", or "attached without the agent"."""
        env = env or environment()
        if how == "launched":
            return self.read(self.launch(command, *options, env=env))
        settings = self.settings() if how == "attached" else {}
        process, run = self.attach(command, *options, env=env | settings)
        process.communicate()
        assert process.returncode == 0
        return self.read(run)

    @staticmethod
    def read(run):
        """The trace, once the run has ended."""
        return Markers(run.wait())


@pytest.fixture
def agent(session, stage, monkeypatch):
    for name in ("NVTX_INJECTION64_PATH", "INTEL_LIBITTNOTIFY64", "BPFTRACE_GPU_OPENMP"):
        monkeypatch.delenv(name, raising=False)
    return Agent(session, stage.folder / "agent")
