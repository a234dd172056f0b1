"""The size of a capture, and how fast it is read and exported."""

import shutil
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.bench import PROGRAMS, RUNTIME, TIMED_STEPS, Bench, Workload
from benchmarks.caller import PACED, Caller
from benchmarks.memory import STEPS_A_SECOND
from benchmarks.summary import recorded_calls
from measuring.child import Child, output_of
from measuring.markdown import table

LENGTH_MS = 4000
ROUNDS = 3
EXPORTED_CALLS = 2_000_000
# The others are slow, and are run once.
QUICK_ENDINGS = (".json", ".pftrace")
LARGE_CALLS, LARGE_PROCESSES, LARGE_SECONDS = 50_000_000, 256, 60


def median_seconds(bench: Bench, job: Callable[[], object]) -> float:
    times = []
    for _ in range(bench.rounds(ROUNDS)):
        start = time.monotonic()
        job()
        times.append(time.monotonic() - start)
    return statistics.median(times)


def measure(bench: Bench, workload: Workload, rate: int) -> list[str]:
    capture = bench.scratch / "files.bgt"
    plain, compressed = capture.with_suffix(".json"), capture.with_suffix(".json.gz")
    with Child(bench.private(workload).command()) as child:
        caller = Caller(child)
        with bench.tracer.attached(caller.pid, capture):
            caller.run(bench.scaled(LENGTH_MS), rate)
    calls = recorded_calls(bench.tracer.report(capture))
    seconds = [
        median_seconds(bench, lambda: bench.tracer.report(capture)),
        median_seconds(bench, lambda: bench.tracer.export(capture, plain)),
        median_seconds(bench, lambda: bench.tracer.export(capture, compressed)),
    ]
    return [
        workload.title,
        f"{calls:,}",
        *(f"{path.stat().st_size / calls:.1f}" for path in (capture, plain, compressed)),
        *(f"{calls / taken / 1e6:.2f}" for taken in seconds),
    ]


def files(bench: Bench) -> str:
    """Bytes per call, and millions of calls read a second"""
    headings = ["workload", "calls", ".bgt, B", ".json, B", ".json.gz, B"]
    headings += ["`report`, M/s", "`export` .json, M/s", "`export` .json.gz, M/s"]
    rows = [measure(bench, RUNTIME, PACED), measure(bench, TIMED_STEPS, STEPS_A_SECOND)]
    return table(headings, rows)


def generated(bench: Bench, calls: int, *options: str) -> Path:
    capture = bench.scratch / "generated.bgt"
    count = calls // 200 if bench.quick else calls
    output_of([PROGRAMS / "generate", "--calls", str(count), *options, capture])
    return capture


def export_seconds(bench: Bench, capture: Path, name: str, *options: str) -> tuple[float, int]:
    """And the bytes written. Each run has a new folder, as replacing a file costs more."""
    folder = bench.scratch / "exported"
    folder.mkdir()
    start = time.monotonic()
    output_of([bench.tracer.binary, "export", capture, "-o", folder / name, *options])
    seconds = time.monotonic() - start
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    shutil.rmtree(folder)
    return seconds, size


def writing_seconds(bench: Bench, size: int) -> float:
    """What the file system alone takes for that many bytes."""
    path, block = bench.scratch / "zeroes", bytes(1 << 20)
    start = time.monotonic()
    with path.open("wb", buffering=0) as file:
        for done in range(0, size, len(block)):
            file.write(block[: size - done])
    seconds = time.monotonic() - start
    path.unlink()
    return seconds


def slices_in(bench: Bench, capture: Path, *options: str) -> int:
    plain = bench.scratch / "counted.json"
    output_of([bench.tracer.binary, "export", capture, "-o", plain, *options])
    with plain.open("rb") as file:
        count = sum(line.startswith(b'{"ph":"X"') for line in file)
    plain.unlink()
    return count


def exports(bench: Bench) -> str:
    """Millions of slices exported a second, through the command (generated captures)"""
    workloads = {"inferred steps": "", "frames and timers": "--frames 1 --timers 1"}
    rows = []
    for title, options in workloads.items():
        capture = generated(bench, EXPORTED_CALLS, *f"--processes 8 --seconds 10 {options}".split())
        slices = slices_in(bench, capture)
        for ending in (*QUICK_ENDINGS, ".json.gz", ".otf2"):
            rounds = bench.rounds(ROUNDS) if ending in QUICK_ENDINGS else 1
            runs = [export_seconds(bench, capture, f"trace{ending}") for _ in range(rounds)]
            seconds, size = statistics.median_low(runs)
            floor = statistics.median(writing_seconds(bench, size) for _ in range(rounds))
            speeds = [f"{slices / each / 1e6:.2f}" for each in (seconds, floor)]
            rows.append([title, f"{slices:,}", f"`{ending}`", f"{size / slices:.0f}", *speeds])
        capture.unlink()
    headings = ["workload", "slices", "format", "bytes a slice"]
    return table([*headings, "M/s (JSON at least 2, protobuf 4)", "only writing the bytes"], rows)


def window(bench: Bench) -> str:
    """The export of one second of a large capture (generated)"""
    shape = ["--processes", str(bench.scaled(LARGE_PROCESSES)), "--seconds", str(LARGE_SECONDS)]
    capture = generated(bench, LARGE_CALLS, *shape)
    rows = []
    for start in (0, LARGE_SECONDS // 2, LARGE_SECONDS - 1):
        span = ["--from", f"{start}s", "--to", f"{start + 1}s"]
        row = [f"`{' '.join(span)}`", f"{slices_in(bench, capture, *span):,}"]
        for ending in QUICK_ENDINGS:
            run = partial(export_seconds, bench, capture, f"trace{ending}", *span)
            row.append(f"{statistics.median(run()[0] for _ in range(bench.rounds(ROUNDS))):.2f}")
        rows.append(row)
    capture.unlink()
    return table(["window", "slices", *(f"`{ending}`, s" for ending in QUICK_ENDINGS)], rows)
