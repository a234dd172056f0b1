"""Captures with exactly what a test says in them. Times are microseconds from the start."""

import struct
import subprocess

START_NS = 10**12

# The values of enumerations that are stored in captures, and so never change.
FIELDS = {"stream": 0, "event": 1, "bytes": 2, "direction": 3, "pointer": 4, "grid_x": 6}
FIELDS |= {"start_event": 13, "elapsed": 14, "count": 18, "comm": 19, "seq": 20, "datatype": 21}
MARKERS = {"push": 0, "pop": 1, "mark": 4, "frame": 7, "counter": 9}
STATES = ["running", "waiting", "asleep", "io", "stopped"]
GAP_LOST, GAP_BETWEEN_WINDOWS = 3, 7
STARTS_SEGMENT, IS_LAST = 1, 2


def at(time_us):
    return START_NS + round(time_us * 1000)


def float_bits(value):
    return struct.unpack("I", struct.pack("f", value))[0]


class Thread:
    def __init__(self, script, serial, tid, name):
        self.script, self.serial, self.tid = script, serial, tid
        self._add("thread", name)

    def _add(self, kind, *words):
        self.script.add(kind, self.serial, self.tid, *words)

    def sibling(self, tid, name):
        return Thread(self.script, self.serial, tid, name)

    def call(self, name, start, end, kernel="", result=0, **fields):
        pairs = [word for key, value in fields.items() for word in (FIELDS[key], value)]
        self._add("call", name, kernel, at(start), at(end), result, *pairs)

    def launch(self, kernel, start, end, runs=None):
        """With @runs, CUPTI saw the kernel between those two times."""
        self.call("cudaLaunchKernel", start, end, kernel, stream=0, grid_x=4)
        if runs:
            self._add("activity", kernel, *map(at, runs), at((start + end) / 2), self.tid)

    def cover(self, start, end):
        self._add("coverage", at(start), at(end))

    def marker(self, op, name, time, value=0.0):
        bits = struct.unpack("q", struct.pack("d", value))[0]
        self._add("marker", MARKERS[op], name, at(time), bits)

    def gap(self, start, end, lost=0):
        self._add("gap", at(start), at(end), lost, GAP_LOST if lost else GAP_BETWEEN_WINDOWS)

    def state(self, state, start, end):
        self._add("state", STATES.index(state), at(start), at(end))

    def sample(self, time, *functions):
        """One of the timer's; the outermost function first."""
        self._add("sample", 0, at(time), 10_000_000, *functions)

    def reading(self, name, unit, time, value, span=0):
        self.script.reading(name, unit, time, value, span, device="", serial=self.serial)


class Script:
    def __init__(self):
        self._lines = []
        self._serial = 0

    def add(self, *words):
        self._lines.append("\t".join(map(str, words)))

    def process(self, pid, name="job", rank=-1, host="", clock_error_ns=0):
        """Returns its main thread."""
        self._serial += 1
        self.add("process", self._serial, 0, pid, rank, name, host, clock_error_ns)
        return Thread(self, self._serial, pid, name[:15])

    def reading(self, name, unit, time, value, span=0, device="GPU 0", host="", serial=0):
        """A value of None is missing."""
        text = "" if value is None else value
        self.add("reading", serial, 0, name, unit, device, host, text, at(time), span * 1000)

    def note(self, text):
        self.add("note", 0, 0, text)

    def flush(self, time, flags=0):
        self.add("flush", 0, 0, at(time), flags)

    def write(self, stage, path, end):
        program = stage.build_with_stages("forge_capture.c")
        self.flush(end, IS_LAST)
        text = "\r".join(self._lines).encode(errors="surrogateescape")
        with path.open("wb") as file:
            subprocess.run([program, str(START_NS)], input=text, stdout=file, check=True)
        return path


ODD_NAME = 'a "b" \\ \n\x01\x7f \udcff é <&>'
ODD_NAME_SHOWN = ODD_NAME.replace("\udcff", "\ufffd")


def step(thread, start):
    """A frame of 1 ms, with a timed kernel and a collective."""
    thread.marker("frame", "step", start)
    thread.marker("push", "forward", start + 10)
    thread.marker("push", "layer", start + 20)
    thread.call("cudaEventRecord", start + 30, start + 35, event=1, stream=0)
    thread.launch("gemm", start + 40, start + 60, runs=(start + 70, start + 470))
    thread.call("cudaEventRecord", start + 62, start + 66, event=2, stream=0)
    thread.call("cudaStreamSynchronize", start + 100, start + 500, stream=0)
    thread.marker("pop", "", start + 510)
    thread.marker("pop", "", start + 520)
    elapsed = float_bits(0.41)
    thread.call(
        "cudaEventElapsedTime", start + 530, start + 535, start_event=1, event=2, elapsed=elapsed
    )
    thread.launch(
        "ncclDevKernel_AllReduce", start + 610, start + 630, runs=(start + 640, start + 700)
    )
    sizes = {
        "comm": 0xC0FFEE,
        "seq": int(start // 1000),
        "count": 256,
        "datatype": 7,
        "bytes": 1024,
    }
    thread.call("ncclAllReduce", start + 600, start + 650, stream=0, **sizes)
    thread.call("cudaDeviceSynchronize", start + 660, start + 710)


def everything(stage, path):
    """10 ms with every kind of item, from two hosts that use the same pids and tids."""
    script = Script()
    script.note(ODD_NAME)
    for rank, host in enumerate(["left", "right"]):
        main = script.process(100, "train", rank, host, 25_000 * rank)
        helper = main.sibling(101, f"helper{rank}")
        main.cover(0, 10_000)
        main.state("running", 900, 1100)
        main.call("cudaMalloc", 500, 600, pointer=0x7F0000000000, bytes=4096)
        for start in range(1000, 6000, 1000):
            step(main, start)
        main.marker("frame", "step", 6000)
        main.state("asleep", 1100, 1300)
        main.state("asleep", 1300, 1500)
        main.marker("mark", ODD_NAME, 6100)
        main.marker("counter", "loss", 6200, 0.25)
        helper.launch(ODD_NAME, 6300, 6310)
        helper.call("cudaFree", 6400, 6410, result=1, pointer=1)
        main.sibling(102, "idler").state("asleep", 0, 9000)
        main.gap(7000, 9000)
        main.gap(9100, 9200, lost=3)
        for time in (2000, 3000, 4000):
            main.sample(time + 800, "main", "train_step", "decode")
        main.reading("process.cpu", "%", 2000, 50, span=1000)
        main.reading("process.cpu", "%", 3000, 75.5, span=1000)
        for time, value in [(1000, 300 + rank), (2000, None), (3000, None), (4000, 250)]:
            script.reading("gpu.power", "W", time, value, host=host)
    loader = script.process(200, "loader", host="left")
    loader.sample(2500, "main", "read_batch")
    loader.state("running", 2000, 3000)
    return script.write(stage, path, 10_000)
