"""A made-up job for the tests of `view`, and ways to read what it shows."""

import re

from forged import Script

STEPS, SLOW_STEP = 20, 7
HOSTILE = '\x1b[31m<b>&"\udcff\u202e \x1b]0;title\x07 wide 漢字'
UNITS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
DURATION = r"[\d.]+ [num]?s"


def step(thread, start, loaded, end):
    thread.marker("frame", "step", start)
    thread.marker("push", "load_batch", start + 1)
    thread.marker("pop", "", loaded)
    thread.marker("push", "forward", loaded + 1)
    for i, name in enumerate(["gemm", "softmax"] * 4):
        time = loaded + 10 + i * 400
        thread.marker("push", "layer", time)
        thread.launch(name, time + 100, time + 120 + i, runs=(time + 200, time + 550))
        thread.marker("pop", "", time + 390)
    thread.marker("pop", "", loaded + 3300)
    thread.call("cudaDeviceSynchronize", loaded + 4000, end - 500)
    thread.state("io", start, loaded)
    thread.state("running", loaded, end)


def job(stage, path, ranks):
    """240 ms, with steps of 10 ms. In one the last rank, and so all, wait 30 ms more for data."""
    script = Script()
    for rank in range(ranks):
        main = script.process(4000 + 10 * rank, "train", rank)
        start, is_last = 0, rank == ranks - 1
        for number in range(STEPS):
            delay = 30_000 * (number == SLOW_STEP)
            # The last rank's frame is the worst by a microsecond.
            end = start + 10_000 + delay + (delay and is_last)
            step(main, start, start + 2000 + delay * is_last, end)
            start = end
        main.marker("frame", "step", start)
        main.cover(0, start)
        if rank == 0:
            main.marker("push", HOSTILE, 230_010)
            main.marker("pop", "", 234_000)
            main.marker("mark", "checkpoint", 234_500)
            main.sibling(4001, "helper").call("cudaMalloc", 235_000, 235_000.001, bytes=123_456)
            main.gap(236_000, 239_000, lost=42)
    return script.write(stage, path, 240_000)


def nanos(text):
    number, unit = text.split()
    return float(number) * UNITS[unit]


def totals(text):
    """The count and the nanoseconds of each name below the picture."""
    rows = re.findall(rf"^ +({DURATION}) +[\d.]+% +([\d,]+) \S . (.*)$", text, re.MULTILINE)
    return {name: (int(count.replace(",", "")), nanos(time)) for time, count, name in rows}
