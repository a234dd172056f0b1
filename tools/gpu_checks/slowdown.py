"""What tracing costs a step, from off/on/off rounds, and whether any of it stays."""

import statistics
from dataclasses import dataclass, field

from gpu_checks.verdict import Verdict, judged
from measuring.estimates import difference_with_interval, mean_with_interval

# A GPU's clocks move by about this much as it warms up.
LASTING_PERCENT = 2


@dataclass
class Rounds:
    """Step times, over those of an untraced twin. One of `afterwards` follows each of `traced`."""

    never_traced: list[float] = field(default_factory=list)
    traced: list[float] = field(default_factory=list)
    afterwards: list[float] = field(default_factory=list)
    step_ns: float = 0
    lost_events: int = 0
    fewest_calls: float = float("inf")


def overhead(rounds: Rounds) -> Verdict:
    """There is no target for the figure: it fails only if the trace that it bought is not whole."""
    untraced = rounds.never_traced[-1:] + rounds.afterwards
    percents = [
        (2 * on / (before + after) - 1) * 100
        for before, on, after in zip(untraced, rounds.traced, untraced[1:], strict=False)
    ]
    return judged(
        rounds.fewest_calls > 0 and not rounds.lost_events,
        f"{mean_with_interval(percents):+.1f}% on a step of "
        f"{rounds.step_ns / 1e6:.3f} ms, at 95% confidence over {len(percents)} "
        f"rounds of at least {rounds.fewest_calls:,.0f} calls; {rounds.lost_events} events lost",
    )


def detached(rounds: Rounds) -> Verdict:
    """Against rounds before the first attachment: a later "off" would hide what never leaves."""
    scale = 100 / statistics.fmean(rounds.never_traced)
    change = difference_with_interval(
        [step * scale for step in rounds.never_traced], [step * scale for step in rounds.afterwards]
    )
    return judged(
        change.low <= LASTING_PERCENT,
        f"{change:+.1f}% against the step before any tracing, at 95% confidence; "
        f"fails if surely over {LASTING_PERCENT}%",
    )
