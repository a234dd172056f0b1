"""`view` on large made-up captures, driven through a pseudo-terminal."""

import fcntl
import os
import re
import select
import statistics
import struct
import subprocess
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.bench import PROGRAMS, Bench
from measuring import MeasurementError
from measuring.markdown import table

ROWS, COLUMNS = 50, 200
PATIENCE_S = 120
# Down to single calls, by way of every zoom, and back.
SWEEP = "+d+a" * 10 + "-" * 20
# The sweep on all processes, and on a row of frames, phases and calls of an opened one.
KEYS = SWEEP + "[" + SWEEP + "]\r\rjj" + SWEEP


class Viewer:
    def __init__(self, process: subprocess.Popen[bytes], terminal: int) -> None:
        self.process = process
        self.terminal = terminal

    def is_asleep(self) -> bool:
        return Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2][1] == "S"

    def drawn(self, sign: bytes = b"") -> float:
        """When the last byte came, once there has been @sign and the program waits for a key."""
        output, last = b"", 0.0
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            is_done = output and sign in output and self.is_asleep()
            if select.select([self.terminal], [], [], 0 if is_done else 0.002)[0]:
                output += os.read(self.terminal, 1 << 16)
                last = time.monotonic()
            elif is_done:
                return last
        raise MeasurementError(f"view drew nothing: {output[-200:]!r}")

    def redraw_seconds(self, key: str) -> float:
        start = time.monotonic()
        os.write(self.terminal, key.encode())
        return self.drawn() - start

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024


@contextmanager
def viewing(bench: Bench, capture: Path, cache: Path) -> Iterator[tuple[Viewer, float]]:
    """A viewer that shows its first picture, and the seconds until it did."""
    terminal, device = os.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
    settings = {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8", "XDG_CACHE_HOME": str(cache)}
    start = time.monotonic()
    command: list[str | Path] = [bench.tracer.binary, "view", capture]
    with subprocess.Popen(
        command, stdin=device, stdout=device, stderr=device, env=settings
    ) as process:
        os.close(device)
        try:
            viewer = Viewer(process, terminal)
            yield viewer, viewer.drawn(b"quit") - start
        finally:
            process.kill()
            os.close(terminal)


def measure(bench: Bench, calls: int, processes: int, *options: str) -> list[str]:
    capture, cache = bench.scratch / "view.bgt", bench.scratch / f"cache-{processes}"
    shape = [f"--calls={calls}", f"--processes={processes}", "--frames=1", *options]
    if subprocess.call([PROGRAMS / "generate", *shape, capture]):
        raise MeasurementError("no capture could be generated")
    with viewing(bench, capture, cache) as (viewer, indexing_s):
        indexing_bytes = viewer.peak_bytes()
    with viewing(bench, capture, cache) as (viewer, opening_s):
        redraws = [viewer.redraw_seconds(key) for key in (KEYS[:6] if bench.quick else KEYS)]
        viewing_bytes = viewer.peak_bytes()
    (index,) = cache.glob("*/*.index")
    return [
        f"{calls:,} in {processes}",
        *(f"{path.stat().st_size / 1e6:.0f}" for path in (capture, index)),
        f"{calls / indexing_s / 1e6:.1f}",
        f"{opening_s:.2f}",
        f"{statistics.median(redraws) * 1000:.1f}",
        f"{max(redraws) * 1000:.1f}",
        f"{indexing_bytes / 1e6:.0f}, {viewing_bytes / 1e6:.0f}",
    ]


def view(bench: Bench) -> str:
    """`view` on generated captures, in a terminal of 200 by 50"""
    headings = ["calls, processes", "capture, MB", "index, MB", "first use, M calls/s"]
    headings += ["opens again, s", "median redraw, ms", "worst redraw, ms"]
    headings += ["peak MB indexing, viewing"]
    calls = 100_000 if bench.quick else 50_000_000
    return table(headings, [measure(bench, calls, 256), measure(bench, calls, 1, "--threads=4")])
