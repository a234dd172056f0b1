"""Judges a --kernels trace against a profiler's record of the same steps in another run."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from gpu_checks.comparison import same_counts, same_names
from gpu_checks.truth import Truth
from gpu_checks.verdict import Verdict, failed, judged
from measuring.tracer import Slice, Trace

# How far a kernel's median time may move between two runs. Both are guesses.
DURATION_SHARE = 0.2
DURATION_NS = 2000


@dataclass(frozen=True)
class KernelRecording:
    """The traced steps lie between `begin_ns` and `end_ns`, with the GPU idle at both."""

    trace: Trace
    begin_ns: int
    end_ns: int
    truth: Truth

    def slices(self, *categories: str) -> list[Slice]:
        return [
            each
            for each in self.trace.slices
            if each.category in categories and self.begin_ns <= each.start_ns <= self.end_ns
        ]


def counts(recording: KernelRecording) -> Verdict:
    copies = [copy.args["bytes"] for copy in recording.slices("gpu_memcpy")]
    lost = recording.trace.lost_events + recording.trace.dropped_gpu_records
    return same_counts(len(recording.slices("kernel")), copies, lost, recording.truth)


def names(recording: KernelRecording) -> Verdict:
    return same_names((kernel.name for kernel in recording.slices("kernel")), recording.truth)


def medians(kernels: Iterable[tuple[str, int]]) -> dict[str, float]:
    times = defaultdict(list)
    for name, duration_ns in kernels:
        times[name.replace(" ", "")].append(duration_ns)
    return {name: statistics.median(each) for name, each in times.items()}


def durations(recording: KernelRecording) -> Verdict:
    traced = medians((each.name, each.duration_ns) for each in recording.slices("kernel"))
    true = medians((each.name, each.end_ns - each.start_ns) for each in recording.truth.kernels)
    errors = {name: abs(traced[name] - true[name]) for name in traced.keys() & true.keys()}
    if not errors:
        return failed(f"no kernel is both in the trace and in {recording.truth.source}")
    off = sum(ns > max(DURATION_NS, true[name] * DURATION_SHARE) for name, ns in errors.items())
    return judged(
        not off,
        f"{off} of {len(errors)} kernels differ in median time from {recording.truth.source}; "
        f"the largest difference is {max(errors.values()) / 1e3:.1f} us",
    )


def joins(recording: KernelRecording) -> Verdict:
    """This needs no second run, and also shows whether CUPTI's times are on our clock."""
    calls = {call.args["correlation"]: call for call in recording.trace.calls()}
    work = recording.slices("kernel", "gpu_memcpy", "gpu_memset")
    joined = [(calls[s.args["correlation"]], s) for s in work if s.args.get("correlation") in calls]
    slack_ns = recording.truth.tolerance_ns
    untimely = sum(
        each.start_ns < call.start_ns - slack_ns
        or each.start_ns + each.duration_ns > recording.end_ns + slack_ns
        for call, each in joined
    )
    return judged(
        bool(work) and len(joined) == len(work) and not untimely,
        f"{len(joined)} of {len(work)} slices have their call; "
        f"{untimely} start before it or end after the last synchronisation",
    )


COMPARISONS = {"counts": counts, "names": names, "durations": durations, "joins": joins}
