"""The states and samples of a capture, as the product's own reader gives them."""

import itertools
import subprocess
from collections import Counter, defaultdict
from typing import NamedTuple

STATES = ["running", "waiting", "asleep", "io", "stopped"]
CAUSES = ["timer", "sleep", "call"]
LANGUAGES = ["native", "python", "none"]


class Span(NamedTuple):
    state: str
    start: int
    end: int


class Frame(NamedTuple):
    language: str
    function: str
    file: str
    line: int


class Sample(NamedTuple):
    pid: int
    tid: int
    cause: str
    start: int
    end: int
    frames: list[Frame]  # innermost first


class Threads:
    def __init__(self, stage, capture):
        self.names = {}
        self.spans = defaultdict(list)
        self.samples = []
        output = subprocess.run(
            [stage.build_with_stages("print_threads.c"), capture],
            stdout=subprocess.PIPE,
            check=True,
        )
        for line in output.stdout.decode(errors="backslashreplace").split("\n")[:-1]:
            kind, pid, tid, *fields = line.split("\t")
            if kind == "thread":
                self.names[int(tid)] = fields[0]
                continue
            which, start, end = map(int, fields[:3])
            if kind == "state":
                self.spans[int(tid)].append(Span(STATES[which], start, end))
                continue
            frames = [
                Frame(LANGUAGES[int(fields[i])], fields[i + 1], fields[i + 2], int(fields[i + 3]))
                for i in range(3, len(fields), 4)
            ]
            self.samples.append(Sample(int(pid), int(tid), CAUSES[which], start, end, frames))
        self.spans = dict(self.spans)
        for spans in self.spans.values():
            assert all(a.start < a.end <= b.start for a, b in itertools.pairwise(spans))

    def time_in(self, tid, start, end):
        """The nanoseconds between the two times in each state, and in "unknown"."""
        times = Counter()
        for span in self.spans.get(tid, []):
            times[span.state] += max(min(span.end, end) - max(span.start, start), 0)
        times["unknown"] = end - start - times.total()
        return times
