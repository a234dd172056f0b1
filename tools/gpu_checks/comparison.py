"""Judges a trace against what the GPU really did."""

import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from gpu_checks.truth import Operation, Truth
from gpu_checks.verdict import Verdict, failed, judged
from measuring.tracer import Slice, Trace

MEDIAN_ERROR_NS = 10_000
# A shorter wait cannot be told from a call that returned at once.
REAL_WAIT_NS = 20_000
EXAMPLES = 3


@dataclass(frozen=True)
class Recording:
    trace: Trace
    truth: Truth

    def calls(self) -> list[Slice]:
        """Those that succeeded in the time that the truth covers."""
        return [
            call
            for call in self.trace.calls()
            if self.truth.begin_ns <= call.start_ns <= self.truth.end_ns
            and call.args.get("result") in ("cudaSuccess", "CUDA_SUCCESS")
        ]

    def kernels(self) -> list[str]:
        return [call.args.get("kernel", "") for call in self.calls() if "grid" in call.args]


def counts(recording: Recording) -> Verdict:
    copies = [call.args.get("bytes", 0) for call in recording.calls() if "Memcpy" in call.name]
    lost = recording.trace.lost_events
    return same_counts(len(recording.kernels()), copies, lost, recording.truth)


def same_counts(kernels: int, copied_bytes: list[int], lost: int, truth: Truth) -> Verdict:
    traced = kernels, len(copied_bytes), sum(copied_bytes)
    true = len(truth.kernels), len(truth.copies), sum(copy.bytes for copy in truth.copies)
    wording = "{:,} kernels and {:,} copies of {:,} bytes".format
    return judged(
        bool(truth.kernels) and traced == true and not lost,
        f"traced {wording(*traced)}, with {lost} events lost; "
        f"{truth.source} has {'the same' if traced == true else wording(*true)}",
    )


def names(recording: Recording) -> Verdict:
    return same_names(recording.kernels(), recording.truth)


def same_names(kernels: Iterable[str], truth: Truth) -> Verdict:
    # Demanglers differ only in where they put spaces.
    traced = Counter(name.replace(" ", "") for name in kernels)
    true = Counter(kernel.name.replace(" ", "") for kernel in truth.kernels)
    if true and traced == true:
        return judged(True, f"all {len(true)} names, each as often as {truth.source} has it")

    def examples(difference: Counter[str]) -> str:
        return ", ".join(f"{n}x {name[:80]}" for name, n in difference.most_common(EXAMPLES))

    return failed(
        f"{(traced & true).total()} of {true.total()} launches have their name; "
        f"missing: {examples(true - traced) or 'none'}; extra: {examples(traced - true) or 'none'}"
    )


@dataclass(frozen=True)
class Placement:
    """A timer holds its kernels, which leaves its true start a range: ours is judged by that."""

    error_ns: int
    beyond_bounds_ns: int
    range_ns: int
    bounds_ns: int
    waited_on: bool


def place(timer: Slice, base_ns: int, kernels: list[Operation], waits: list[Slice]) -> Placement:
    true_latest = min(kernel.start_ns for kernel in kernels)
    work_end_ns = max(kernel.end_ns for kernel in kernels)
    true_earliest = work_end_ns - timer.duration_ns
    earliest, latest = (base_ns + round(timer.args[k] * 1000) for k in ("earliest_us", "latest_us"))
    return Placement(
        error_ns=max(0, true_earliest - timer.start_ns, timer.start_ns - true_latest),
        # The last term is a timer that is shorter than its own kernels.
        beyond_bounds_ns=max(
            0, true_earliest - latest, earliest - true_latest, true_earliest - true_latest
        ),
        range_ns=true_latest - true_earliest,
        bounds_ns=latest - earliest,
        waited_on=any(wait.start_ns + REAL_WAIT_NS < work_end_ns for wait in waits),
    )


def placements(recording: Recording) -> list[Placement]:
    trace, truth = recording.trace, recording.truth
    calls = {call.args["correlation"]: call for call in recording.calls()}
    waits = [call for call in calls.values() if call.name.endswith("EventSynchronize")]
    found = []
    for timer in (each for each in trace.slices if each.category == "gpu_event"):
        start, stop = (calls.get(timer.args.get(f"{end}_correlation")) for end in ("start", "stop"))
        if not start or not stop:
            continue
        inside = [k for k in truth.kernels if start.start_ns < k.submitted_ns < stop.start_ns]
        own_waits = [
            wait
            for wait in waits
            if wait.start_ns > stop.start_ns and wait.args["event"] == stop.args["event"]
        ]
        if inside:
            found.append(place(timer, trace.base_ns, inside, own_waits))
    return found


def median_us(nanoseconds: Iterable[int]) -> float:
    return statistics.median(nanoseconds) / 1e3


def placement(recording: Recording) -> Verdict:
    """Bounds must always hold. The estimate must be close only where the program waited."""
    placed = placements(recording)
    reads = sum(call.name.endswith("EventElapsedTime") for call in recording.calls())
    if not placed or len(placed) != reads:
        return failed(f"{len(placed)} timers hold true kernels, of {reads} that the program read")
    tolerance_ns = recording.truth.tolerance_ns
    outside = sum(each.beyond_bounds_ns > tolerance_ns for each in placed)
    reason = (
        f"{outside} of {reads} timers miss their bounds by over {tolerance_ns / 1e3:g} us "
        f"(worst {max(each.beyond_bounds_ns for each in placed) / 1e3:.1f}); "
        f"median bounds {median_us(each.bounds_ns for each in placed):.1f} us wide, "
        f"truth known to {median_us(each.range_ns for each in placed):.1f} us; "
    )
    errors = [each.error_ns for each in placed if each.waited_on]
    if not errors:
        return judged(not outside, reason + "the program never had to wait for one")
    return judged(
        not outside and statistics.median(errors) <= MEDIAN_ERROR_NS + tolerance_ns,
        reason + f"median start error {median_us(errors):.1f} us for the {len(errors)} waited on",
    )


def idleness(recording: Recording) -> Verdict:
    """No true work may fall where the trace calls the GPU idle, outside every pending span."""
    trace, truth = recording.trace, recording.truth
    pending = sorted(
        (span.start_ns - truth.tolerance_ns, span.start_ns + span.duration_ns + truth.tolerance_ns)
        for span in trace.slices
        if span.category == "gpu_pending"
    )

    def is_covered(operation: Operation) -> bool:
        reached = operation.start_ns
        for start, end in pending:
            if start <= reached:
                reached = max(reached, end)
        return reached >= operation.end_ns

    work = truth.kernels + truth.copies
    stray = sum(not is_covered(operation) for operation in work)
    reason = f"{stray} of {len(work)} kernels and copies ran in time that is called idle"
    return judged(bool(work) and not stray, reason)


COMPARISONS = {"counts": counts, "names": names, "placement": placement, "idleness": idleness}
