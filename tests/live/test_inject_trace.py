"""What `-p PID --kernels` makes of an injection into a container, and of a refusal."""

import os
import time

import pytest

from harness import PATIENCE_S, wait_until
from injection import container, proc
from kernels_service import with_cupti

pytest_plugins = ["injection", "simulator"]


@pytest.fixture
def busy(simulator):
    return with_cupti(simulator).build("inject_busy.c")


def outermost(process, program):
    """The first descendant that runs @program: it has children of its own."""
    pid = process.pid
    while not os.path.samefile(f"/proc/{pid}/exe", program):
        pid = int(proc(pid, f"task/{pid}/children").split()[0])
    return pid


def test_a_contained_program_gets_true_gpu_times(session, injector, simulator, busy):
    options = ["--proc", "/proc", "--ro-bind", simulator.folder, simulator.folder]
    options += ["--unsetenv", "SIMGPU_LOG"]
    target = injector.target([*container(session, *options), busy], env=simulator.environment())
    pid = outermost(target, busy)
    run = session.attach(pid, "--kernels")
    wait_until(lambda: "libcupti" in proc(pid, "maps"), "the agent to load CUPTI")
    time.sleep(1)
    memsets = run.interrupt().slices("gpu_memset", pid=pid)

    assert any("correlation" in each["args"] for each in memsets), run.stderr
    assert target.communicate(timeout=PATIENCE_S)[0] == "done\n"


def test_after_a_refusal_the_ordinary_trace_completes(session, injector, simulator, busy):
    debugger = ["strace", "-o", "/dev/null"]
    target = injector.target([*debugger, busy], env=simulator.environment())
    run = session.attach(outermost(target, busy), "--kernels")
    wait_until(lambda: "debugger" in run.stderr, "the refusal")
    trace = run.interrupt()

    assert trace.calls()
    assert any("debugger" in note for note in trace.other["notes"])
    assert target.communicate(timeout=PATIENCE_S)[0] == "done\n"
