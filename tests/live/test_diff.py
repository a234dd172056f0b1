"""`diff`, on captures whose every time is known."""

import json
import random

import pytest

from forged import ODD_NAME, ODD_NAME_SHOWN, Script

REGRESSION = 3


class Job:
    """Steps that load for 2 ms, and then launch three kernels and wait for them."""

    load_us, gemm_us, tiny_us, launches = 2000, 2000, 5, 3
    frames, processes, first_pid = 40, 1, 10
    marks_frames, has_cupti, is_sampled = True, True, False
    jitter, warm_up_us, extra_phase_us, kernel = 0, 0, 0, "gemm"
    shortest_frame_us, slow_spell_us = 0, 0
    stalls, stall_us = (), 100_000

    def __init__(self, **changes):
        vars(self).update(changes)
        self._random = random.Random(repr(changes))

    def _phase(self, thread, name, now, length):
        thread.marker("push", name, now + 1)
        thread.marker("pop", "", now + 1 + length)
        return now + 2 + length

    def _step(self, thread, start, delay):
        if self.marks_frames:
            thread.marker("frame", "step", start)
        load = self.load_us * (1 + self._random.uniform(-self.jitter, self.jitter))
        now = self._phase(thread, "load", start, load + delay)
        now = self._phase(thread, "log", now, self.tiny_us)
        if self.extra_phase_us:
            now = self._phase(thread, "extra", now, self.extra_phase_us)
        done = now + 20
        for _ in range(self.launches):
            runs = (done, done + self.gemm_us)
            thread.launch(self.kernel, now, now + 10, runs if self.has_cupti else None)
            now, done = now + 11, runs[1]
        thread.call("cudaDeviceSynchronize", now, done + 5)
        return max(done + 10, start + self.shortest_frame_us)

    def _delay(self, frame):
        if not frame:
            return self.warm_up_us
        if frame in self.stalls:
            return self.stall_us
        return self.slow_spell_us if frame < self.frames // 3 else 0

    def write(self, stage, path):
        script = Script()
        for number in range(self.processes):
            thread = script.process(self.first_pid + number)
            if self.has_cupti:
                thread.cover(0, 10**8)
            thread.call("cudaMalloc", 10, 90_000, pointer=1, bytes=8)
            now = 100_000
            for frame in range(self.frames):
                now = self._step(thread, now, self._delay(frame))
                if self.is_sampled and frame % 10 == 9:
                    thread.gap(now - 3, now + 500_000)
                    now += 500_001
            if self.marks_frames:
                thread.marker("frame", "step", now)
        return script.write(stage, path, now + 10)


@pytest.fixture
def diff(session, stage):
    def run(old, new, *options, status=0):
        old.write(stage, session.folder / "old.bgt")
        new.write(stage, session.folder / "new.bgt")
        text = session.run("diff", "old.bgt", "new.bgt", *options, status=status).stdout
        result = session.run("diff", "old.bgt", "new.bgt", "--json", *options, status=status)
        return json.loads(result.stdout) | {"text": text}

    return run


def rows(result):
    return {row["name"]: row for kind in ("phases", "calls", "kernels") for row in result[kind]}


def failing(result):
    return {name for name, row in rows(result).items() if row["fails"]}


def test_changes_are_per_frame_in_phases_calls_and_kernels(diff):
    result = diff(Job(), Job(load_us=3000, launches=4))
    found = {
        name: (row["old_ns"], row["new_ns"], row["old_count"], row["new_count"])
        for name, row in rows(result).items()
    }
    assert found == {
        "load": (2e6, 3e6, 1, 1),
        "log": (5000, 5000, 1, 1),
        "cudaLaunchKernel": (30_000, 40_000, 3, 4),
        "cudaDeviceSynchronize": (5_992_000, 7_981_000, 1, 1),
        "gemm": (6e6, 8e6, 3, 4),
    }
    assert result["frame"]["new_ns"] - result["frame"]["old_ns"] == 3e6
    assert "2.00 ms 3.00 ms +50.0% 1 1 load" in " ".join(result["text"].split())


@pytest.mark.parametrize(
    "changes",
    [
        {"frames": 7},
        {"processes": 3, "first_pid": 500},
        {"is_sampled": True},
        {"warm_up_us": 900_000},
        {"stalls": [25]},
        {"stalls": [19, 20]},
        {"warm_up_us": 100_000, "stalls": [25]},
    ],
)
def test_length_pids_windows_and_one_offs_change_nothing(diff, changes):
    result = diff(Job(), Job(**changes), "--fail-over", "0")
    assert result["frame"]["change_percent"] == 0
    for row in rows(result).values():
        assert (row["new_ns"], row["new_count"]) == (row["old_ns"], row["old_count"])
    assert "Passed" in result["text"]


@pytest.mark.parametrize(
    ("changes", "frame_fails", "names"),
    [
        ({"gemm_us": 2400}, True, {"gemm"}),
        ({"load_us": 2400}, False, {"load"}),
        ({"extra_phase_us": 500}, False, {"extra"}),
    ],
)
def test_a_regression_fails_with_its_own_status(diff, changes, frame_fails, names):
    result = diff(Job(), Job(**changes), "--fail-over", "10%", status=REGRESSION)
    assert (result["frame"]["fails"], failing(result)) == (frame_fails, names)
    assert "Failed" in result["text"]
    assert [line.split()[-1] for line in result["text"].splitlines() if line[:1] == "!"] == [*names]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"tiny_us": 100}),
        ({}, {"gemm_us": 2100}),
        ({}, {"gemm_us": 1000, "load_us": 1000}),
        ({}, {"kernel": "renamed"}),
        ({"shortest_frame_us": 16_000}, {"shortest_frame_us": 16_000, "load_us": 4000}),
        ({"jitter": 0.9, "frames": 8}, {"jitter": 0.9, "frames": 8, "load_us": 2600}),
        ({}, {"frames": 90, "processes": 4, "slow_spell_us": 4000}),
        ({}, {"stalls": [9, 17, 33]}),
        (
            {"frames": 178, "stalls": range(19, 178, 20)},
            {"frames": 160, "stalls": range(19, 160, 20)},
        ),
    ],
    ids=[
        "tiny row",
        "under the limit",
        "faster",
        "renamed",
        "time that only moved",
        "noise",
        "a spell",
        "hiccups",
        "a beat cut elsewhere",
    ],
)
def test_what_is_no_regression_passes(diff, old, new):
    assert diff(Job(**old), Job(**new), "--fail-over", "10")["failures"] == 0


def test_a_row_that_clearly_grew_fails_though_the_frame_is_noisy(diff):
    old, new = Job(jitter=0.9, tiny_us=500), Job(jitter=0.9, tiny_us=1000)
    result = diff(old, new, "--fail-over", "20", status=REGRESSION)
    assert result["frame"]["noise"]
    assert failing(result) == {"log"}


def test_a_rare_stall_shows_in_the_time_left_out(diff):
    result = diff(Job(), Job(warm_up_us=300_000))
    assert result["new"]["left_out_ns"] - result["old"]["left_out_ns"] == 308_039_000
    assert "Frames left out: 308 ms (50% of the time), was 0 ns (0%)" in result["text"]


@pytest.mark.parametrize("period", [10, 20, 70])
def test_slow_frames_that_recur_count_though_warming_up_does_not(diff, period):
    stalls = range(period, 201, period)
    result = diff(Job(), Job(frames=201, stalls=stalls, warm_up_us=900_000))
    growth = result["frame"]["new_ns"] - result["frame"]["old_ns"]
    assert (result["new"]["frames_used"], growth) == (200, pytest.approx(len(stalls) * 1e8 / 200))


def test_a_stall_that_recurs_fails(diff):
    new = Job(frames=200, stalls=range(10, 200, 25))
    assert failing(diff(Job(), new, "--fail-over", "10", status=REGRESSION)) == {"load"}


def test_the_frames_that_refill_the_queue_go_with_their_stall(session, stage):
    script = Script()
    thread, now = script.process(1), 0
    for length in [1000] * 10 + [8600, 600] + [100] * 8 + [1000] * 30 + [0]:
        thread.marker("frame", "step", now)
        now += length
    capture = script.write(stage, session.folder / "c.bgt", now + 10)
    result = json.loads(session.run("diff", capture, capture, "--json").stdout)
    assert (result["frame"]["old_ns"], result["old"]["frames_used"]) == (1e6, 40)


def test_a_phase_that_straddles_frames_is_shared_among_them(session, stage):
    """A step loads at the end of one frame, and the slow one waits in the next."""
    script = Script()
    thread, now = script.process(1), 0
    for number in range(41):
        thread.marker("push", "step", now)
        thread.marker("frame", "frame", now + 200)
        now += 9000 if number == 20 else 1000
        thread.marker("pop", "", now)
    capture = script.write(stage, session.folder / "c.bgt", now)
    result = json.loads(session.run("diff", capture, capture, "--json").stdout)
    assert (result["frame"]["old_ns"], result["old"]["frames_used"]) == (1e6, 39)
    assert (rows(result)["step"]["old_ns"], rows(result)["step"]["old_count"]) == (1e6, 1)


def test_frames_in_only_one_capture_are_no_pass(diff):
    framed, bare = Job(), Job(frames=2, marks_frames=False)
    assert "Passed" not in diff(framed, bare, "--fail-over", "5", status=1)["text"]
    assert "Passed" not in diff(bare, framed, "--fail-over", "5", status=1)["text"]
    assert not diff(framed, bare)["per_frame"]


def test_without_frames_one_occurrence_is_compared(diff):
    old, new = Job(frames=2, marks_frames=False), Job(frames=20, gemm_us=3000)
    result = diff(old, new, "--fail-over", "10", status=REGRESSION)
    assert not result["per_frame"]
    assert failing(result) == {"gemm"}
    assert (rows(result)["gemm"]["old_ns"], rows(result)["gemm"]["new_ns"]) == (2e6, 3e6)
    assert "only the new capture has frames" in result["text"]


def test_inferred_steps_serve_as_frames(diff):
    result = diff(Job(marks_frames=False), Job(marks_frames=False, frames=90, load_us=4000))
    assert result["frame"]["new_ns"] - result["frame"]["old_ns"] == pytest.approx(2e6, rel=0.01)
    assert rows(result)["gemm"]["new_count"] == pytest.approx(3)


def test_a_time_that_is_unknown_is_not_zero_and_names_stay_text(diff):
    result = diff(Job(kernel=ODD_NAME, has_cupti=False), Job(kernel=ODD_NAME), "--fail-over", "1")
    row = rows(result)[ODD_NAME_SHOWN]
    assert (row["old_ns"], row["change_percent"], row["old_count"]) == (None, None, 3)
    assert "\x01" not in result["text"]


def test_an_error_is_neither_a_pass_nor_a_regression(session, stage):
    Job().write(stage, session.folder / "job.bgt")
    Script().write(stage, session.folder / "empty.bgt", 100)
    limit = ["--fail-over", "5"]
    session.run("diff", "job.bgt", "empty.bgt", *limit, status=1).assert_says("nothing to compare")
    session.run("diff", "absent.bgt", "job.bgt", *limit, status=1).assert_says("absent.bgt")
    session.run("diff", "job.bgt", status=2).assert_says("two captures")
    for bad in ("-1", "nan", "five", "5 ms", ""):
        session.run("diff", "job.bgt", "job.bgt", "--fail-over", bad, status=2).assert_says(
            "percentage"
        )
