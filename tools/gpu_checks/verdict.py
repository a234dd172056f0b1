"""The outcome of one check."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verdict:
    status: str
    reason: str


def judged(holds: bool, reason: str) -> Verdict:
    return Verdict("passed" if holds else "failed", reason)


def failed(reason: str) -> Verdict:
    return judged(False, reason)


def skipped(reason: str) -> Verdict:
    return Verdict("skipped", reason)
