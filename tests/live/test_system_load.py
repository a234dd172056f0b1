"""Many processes at once: each one's recorded and lost calls add up to what it issued."""

import collections
import os
import subprocess

import pytest

from harness import Trace, wait_until
from machine import METHODS, stop

pytest_plugins = ["machine", "simulator"]

SMALL_RING = ["--ring-size", "4K"]


@pytest.fixture
def frees(simulator):
    return simulator.build("system_frees.c")


def printed_pids(machine):
    return [int(line) for line in (machine.folder / "pids").read_text().split()]


def start_crowd(machine, simulator, command, count):
    """Their processes, once all are waiting, and the pipe whose closing lets them go."""
    gate, opener = os.pipe()
    with open(machine.folder / "pids", "a") as pids:
        popen = {"stdin": gate, "stdout": pids, "env": simulator.environment()}
        crowd = [machine.spawn(command, **popen) for _ in range(count)]
    os.close(gate)
    wait_until(lambda: len(printed_pids(machine)) == count, "the processes to start")
    return crowd, opener


def assert_exact(trace, pids, issued):
    counts, threads = collections.Counter(), collections.defaultdict(list)
    for call in trace.calls():
        assert call["name"] == "cudaFree"
        counts[call["pid"]] += 1
        threads[call["pid"], call["tid"]].append(call)
    recorded = counts.total()
    for gap in trace.slices("gap"):
        counts[gap["pid"]] += gap["args"].get("lost", 0)
    assert counts == dict.fromkeys(pids, issued)
    assert recorded + trace.lost_events == len(pids) * issued

    # By time and by correlation, which counts in the order of the capture.
    for calls in threads.values():
        pointers = [int(call["args"]["pointer"], 16) for call in calls]
        correlations = [call["args"]["correlation"] for call in calls]
        assert len({pointer >> 32 for pointer in pointers}) == 1
        assert pointers == sorted(set(pointers))
        assert correlations == sorted(set(correlations))


@pytest.mark.parametrize(
    ("scope", "options"),
    [
        *((scope, ["--attach", method]) for scope in ("-a", "-p") for method in METHODS),
        ("-a", ["--rings", "8"]),
        ("-a", SMALL_RING),
        ("-p", ["--rings", "8", *SMALL_RING]),
    ],
    ids=lambda value: value if isinstance(value, str) else " ".join(value),
)
def test_64_processes_of_4_threads(machine, simulator, frees, scope, options):
    crowd, opener = start_crowd(machine, simulator, [frees, 4, 200], 64)
    pids = printed_pids(machine)
    run = machine.trace_all(*options) if scope == "-a" else machine.attach(pids, *options)
    os.close(opener)
    assert [process.wait() for process in crowd] == [0] * 64
    trace = stop(run) if scope == "-a" else Trace(run.wait().output, check=False)

    assert_exact(trace, pids, 4 * 200)
    assert (trace.lost_events > 0) == ("4K" in options)


def short_lived(frees, count):
    return ["sh", "-c", f"seq {count} | xargs -P 8 -I @ {frees} 1 20 >>pids"]


@pytest.mark.parametrize("options", [["--rings", "8"], SMALL_RING], ids=" ".join)
def test_1000_short_lived_processes(machine, simulator, frees, options):
    env = simulator.environment()
    # The first keeps the runtime known, and makes no call.
    resident = machine.spawn([frees, 1, 0], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    resident.stdout.readline()
    run = machine.trace_all(*options, env=env)
    assert machine.spawn(short_lived(frees, 1000), env=env).wait() == 0
    trace = stop(run)

    assert len(set(printed_pids(machine))) == 1000
    assert_exact(trace, printed_pids(machine), 20)
    assert options == SMALL_RING or trace.lost_events == 0


@pytest.mark.parametrize(("method", "count"), [("session", 200), ("multi", 50), ("tracefs", 30)])
def test_short_lived_processes_of_a_launched_command(machine, simulator, frees, method, count):
    env = simulator.environment()
    run = machine.launch(short_lived(frees, count), "--attach", method, env=env).wait()
    assert len(set(printed_pids(machine))) == count
    assert_exact(Trace(run.output, check=False), printed_pids(machine), 20)
