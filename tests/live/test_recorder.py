"""The flight recorder and rotation."""

import contextlib
import signal
import time

import pytest

from harness import Trace, wait_until
from machine import FREE, labels, read_capture, stop

pytest_plugins = ["machine"]

KERNEL = "gemm(int)"


class Job:
    """Launches one kernel, which it looked up before any of the files began, and numbers frees."""

    def __init__(self, machine, driver):
        self.puppet = machine.puppet(f"open {driver}", RANK=7)
        self.times_ns = []
        self.puppet.call("cuInit", 0)
        self.puppet.call("cuCtxSetCurrent", self._output("cuDevicePrimaryCtxRetain", 0))
        module = self._output("cuModuleLoadData", self.puppet.data(b"image"))
        self._kernel = self._output("cuModuleGetFunction", module, self.puppet.data(b"_Z4gemmi\0"))

    def _output(self, symbol, *words):
        address = self.puppet.data(bytes(8))
        assert self.puppet.call(symbol, address, *words).result == 0
        with open(f"/proc/{self.puppet.process.pid}/mem", "rb", buffering=0) as memory:
            memory.seek(address)
            return int.from_bytes(memory.read(8), "little")

    def step(self, frees=1):
        assert self.puppet.call("cuLaunchKernel", self._kernel, 1, 1, 1, 1, 1, 1).result == 0
        issued = self.puppet.call(FREE, len(self.times_ns) + 1, count=frees)
        self.times_ns += [issued.start_ns] * frees

    def run_until(self, condition, frees=1):
        wait_until(lambda: self.step(frees) or condition(), "the recorder")

    def run_for(self, seconds, frees=1):
        deadline = time.monotonic() + seconds
        self.run_until(lambda: time.monotonic() > deadline, frees)

    def assert_named_in(self, trace):
        assert {call["args"]["kernel"] for call in trace.calls(name="cuLaunchKernel")} <= {KERNEL}
        assert {(each["pid"], each["rank"]) for each in labels(trace)} == {(self.puppet.pid, 7)}
        threads = {e["tid"]: e["args"]["name"] for e in trace.events if e["name"] == "thread_name"}
        assert threads[self.puppet.pid] == "puppet"

    def assert_ends(self, freed, last=None):
        """@freed is an unbroken run up to that free, or the newest."""
        assert freed == list(range(freed[0], (last or len(self.times_ns)) + 1))


@pytest.fixture
def job(machine, driver):
    return Job(machine, driver)


def snapshot(run, number):
    run.process.send_signal(signal.SIGUSR1)
    path = run.output.with_name(f"trace.{number:04}.bgt")
    wait_until(lambda: path.name in run.stderr, "the snapshot")
    return path


def parts(machine):
    return sorted(machine.folder.glob("trace.*.bgt"))


def size_on_disk(machine):
    sizes = []
    for path in machine.folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
    return sum(sizes)


def test_snapshots_hold_the_window_and_recording_goes_on(machine, job):
    run = machine.trace_all("--last", "500ms", output="trace.json")
    saved = []
    for number in (1, 2):
        job.run_for(1.5)
        assert len(parts(machine)) == number - 1
        saved.append((snapshot(run, number), len(job.times_ns), time.monotonic_ns()))
    job.run_for(1.5)
    final = stop(run)
    ended_ns = time.monotonic_ns()

    traces = [(read_capture(machine, path), last, at_ns) for path, last, at_ns in saved]
    for trace, last, at_ns in [*traces, (final, len(job.times_ns), ended_ns)]:
        freed = trace.freed()
        job.assert_ends(freed, last)
        job.assert_named_in(trace)
        assert trace.calls(name="cuLaunchKernel")
        assert trace.other["finished"]
        assert job.times_ns[freed[0] - 2] < at_ns - 0.5e9, "the window is cut short"
        assert job.times_ns[last - 1] - job.times_ns[freed[0] - 1] < 1.4e9, "it is not bounded"
    assert Trace(machine.folder / "trace.0001.json").freed() == traces[0][0].freed()


def test_a_window_that_outgrows_its_memory_keeps_the_newest_and_says_so(machine, job):
    run = machine.trace_all("--last", "1h", "--keep", "64K", output="trace.json")
    job.run_for(2.5, frees=100)
    trace = stop(run)
    job.assert_ends(trace.freed())
    job.assert_named_in(trace)
    assert trace.freed()[0] > 1
    run.assert_says("--keep")


def test_an_idle_window_is_not_silently_empty(machine, job):
    run = machine.trace_all("--last", "100ms", output="trace.json")
    job.step()
    time.sleep(1)
    assert read_capture(machine, snapshot(run, 1)).calls() == []
    assert stop(run).calls() == []
    assert "0 CUDA calls" in run.stdout


def test_a_snapshot_signal_without_a_flight_recorder_does_not_end_the_trace(machine, job):
    run = machine.trace_all()
    run.process.send_signal(signal.SIGUSR1)
    wait_until(lambda: "--last" in run.stderr, "the advice")
    job.step()
    assert stop(run).freed() == [1]


@pytest.mark.parametrize("limit", [("--rotate-time", "300ms"), ("--rotate-size", "8K")], ids=str)
def test_parts_stand_alone_and_add_up_exactly(machine, job, limit):
    run = machine.trace_all(*limit, output="trace.json")
    job.run_until(lambda: len(parts(machine)) >= 4, frees=30)
    last = stop(run)

    traces = [read_capture(machine, path) for path in parts(machine)]
    assert [n for trace in traces for n in trace.freed()] == list(range(1, len(job.times_ns) + 1))
    launches = sum(len(trace.calls(name="cuLaunchKernel")) for trace in traces)
    assert launches * 30 == len(job.times_ns)
    assert last.freed() == traces[-1].freed()
    for trace in traces:
        assert trace.other["finished"]
        if trace.calls():
            job.assert_named_in(trace)


def test_losses_add_up_across_parts(machine, job):
    run = machine.trace_all("--rotate-time", "200ms", "--ring-size", "4K", output="trace.bgt")
    job.run_until(lambda: len(parts(machine)) >= 4, frees=1000)
    run.process.send_signal(signal.SIGINT)
    run.wait()
    traces = [read_capture(machine, path) for path in parts(machine)]
    lost = sum(trace.lost_events for trace in traces)
    assert lost > 0
    assert lost + sum(len(trace.calls()) for trace in traces) == len(job.times_ns) // 1000 * 1001


def test_the_oldest_parts_go_to_keep_under_the_cap(machine, job):
    cap, sizes = 128 << 10, []

    def enough():
        sizes.append(size_on_disk(machine))
        return parts(machine) and parts(machine)[0].name >= "trace.0003.bgt"

    run = machine.trace_all("--rotate-size", "16K", "--keep", cap, output="trace.bgt")
    job.run_until(enough, frees=100)
    run.process.send_signal(signal.SIGINT)
    run.wait()

    assert cap / 2 < max(sizes) <= cap
    job.assert_ends([n for path in parts(machine) for n in read_capture(machine, path).freed()])
