"""Drives programs/kernels_service.c, and holds a --kernels trace against the simulator's log."""

import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

from harness import BUILD, Trace, require, wait_until

CATEGORIES = {"kernel": "kernel", "copy": "gpu_memcpy", "memset": "gpu_memset"}
RECORDED_KINDS = 4
NAMES = {
    "_Z4gemm11nanoseconds": "gemm(nanoseconds)",
    "_Z4relu11nanoseconds": "relu(nanoseconds)",
    "_Z23ncclDevKernel_AllReduce11nanoseconds": "ncclDevKernel_AllReduce(nanoseconds)",
}


def with_cupti(simulator):
    """The simulator, with the stand-in CUPTI beside its runtime."""
    original = BUILD / "simgpu/libcupti.so.13"
    require(original.exists(), "no stand-in CUPTI: run tools/setup test, then make simgpu")
    if not (simulator.folder / original.name).exists():
        shutil.copy(original, simulator.folder)
    return simulator


def run_to_end(session, simulator, script, *options, wrapper=(), **settings):
    """Launches the service under --kernels, with @script for its requests."""
    requests = session.folder / "requests"
    requests.write_text(script.replace("; ", "\n") + "\n")
    command = [*wrapper, simulator.build("kernels_service.c")]
    environment = with_cupti(simulator).environment(**settings)
    with requests.open() as stdin:
        return session.launch(command, "--kernels", *options, env=environment, stdin=stdin)


class Service:
    """A running service; if @dormant, it carries the agent as `bpftrace-gpu env` says."""

    def __init__(self, session, simulator, *, dormant, wrapper=(), **settings):
        environment = with_cupti(simulator).environment(**settings)
        if dormant:
            environment |= dict(line.split("=", 1) for line in session.run("env").stdout.split())
        self._session = session
        self.process = session.spawn(
            [*wrapper, simulator.build("kernels_service.c")],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.process.stdout.readline() == "ready\n"
        self.pid = self.process.pid
        while children := Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split():
            self.pid = int(children[0])

    def ask(self, verb, number=0):
        print(verb, number, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def attach(self, *options):
        """Returns once the agent has the stand-in CUPTI recording."""
        run = self._session.attach(self.pid, "--kernels", *options)
        # The tracer loads the agent only into a process that it has seen call CUDA.
        self.ask("attached")
        self.wait_until_recording()
        return run

    def wait_until_recording(self):
        wait_until(lambda: self.ask("recording") == RECORDED_KINDS, "the agent to start CUPTI")

    def anonymous_bytes(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) * 1024

    def thread_names(self):
        return [path.read_text().strip() for path in Path(f"/proc/{self.pid}/task").glob("*/comm")]

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0


def finished(run):
    """As run.finish(), but without Perfetto's import, which is most of a short test's time."""
    return Trace(run.wait().output, check=False)


def interrupted(run):
    run.process.send_signal(signal.SIGINT)
    return finished(run)


def gpu_slices(trace):
    return trace.slices(*CATEGORIES.values())


def _logged(work):
    name = NAMES.get(work.name, work.name)
    return CATEGORIES[work.kind], name, work.device, work.stream, work.start, work.end, work.bytes


def _shown(trace, event):
    args, name = event["args"], event["name"] if event["cat"] == "kernel" else ""
    place = args["device"], args["stream"], *trace.span_ns(event)
    return event["cat"], name, *place, args.get("bytes", 0)


def paired(trace, work):
    """Each slice with its line of the log. There is no slice that is untrue or repeated."""
    lines = {_logged(line): line for line in work}
    shown = [(_shown(trace, event), event) for event in gpu_slices(trace)]
    assert not Counter(key for key, _ in shown) - Counter(map(_logged, work))
    return [(event, lines[key]) for key, event in shown]


def assert_exact(trace, work):
    """The slices are @work, and each names the call in which its thread submitted it."""
    pairs = paired(trace, work)
    assert len(pairs) == len(work) > 0
    assert (trace.lost_events, trace.other["dropped_gpu_records"]) == (0, 0)
    calls = {call["args"]["correlation"]: call for call in trace.calls()}
    threads = set()
    for event, line in pairs:
        call = calls[event["args"]["correlation"]]
        entered, returned = trace.span_ns(call)
        assert entered <= line.submit <= returned
        assert event["args"].get("graph", False) == ("GraphLaunch" in call["name"])
        threads.add((line.tid, call["tid"]))
    # In a pid namespace the numbers differ, but the threads still pair off.
    assert len(threads) == len(dict(threads)) == len({ours for _, ours in threads})
    return pairs
