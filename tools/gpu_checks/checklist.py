"""Runs checks so that none can stop another, and keeps their verdicts."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import TypeVar

from gpu_checks.verdict import Verdict, failed, skipped
from measuring import FAILURES
from measuring.markdown import table

Evidence = TypeVar("Evidence")


def _blame(error: Exception) -> Verdict:
    return failed(str(error) if isinstance(error, FAILURES) else f"gpu-check broke: {error!r}")


class Checklist:
    def __init__(self, prefixes: list[str]) -> None:
        """Runs the checks whose names start with one of `prefixes`, or all if there are none."""
        self._prefixes = tuple(prefixes or [""])
        self.verdicts: dict[str, Verdict] = {}

    def run(
        self,
        gather: Callable[[], Evidence],
        judges: Mapping[str, Callable[[Evidence], Verdict]],
        obstacle: str | None = None,
    ) -> None:
        """Gathers evidence once for several checks. An obstacle skips them, and says why."""
        wanted = [name for name in judges if name.startswith(self._prefixes)]
        if not wanted:
            return
        if obstacle:
            self._record_all(wanted, skipped(obstacle))
            return
        # Even a fault of our own is only a verdict: time on a GPU is too dear to stop for it.
        try:
            evidence = gather()
        except Exception as error:
            self._record_all(wanted, _blame(error))
            return
        for name in wanted:
            try:
                verdict = judges[name](evidence)
            except Exception as error:
                verdict = _blame(error)
            self.record(name, verdict)

    def _record_all(self, names: list[str], verdict: Verdict) -> None:
        for name in names:
            self.record(name, verdict)

    def record(self, name: str, verdict: Verdict) -> None:
        self.verdicts[name] = verdict
        print(f"{verdict.status:8} {name}: {verdict.reason}", flush=True)

    def tally(self) -> Counter[str]:
        return Counter(verdict.status for verdict in self.verdicts.values())

    def markdown(self) -> str:
        rows = [[name, each.status, each.reason] for name, each in self.verdicts.items()]
        return table(["check", "result", "reason"], rows)
