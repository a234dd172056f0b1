"""ITT by its real client library and by Debian's libomp, read back through Perfetto."""

import re
import subprocess
from collections import Counter

import pytest

from harness import environment

pytest_plugins = ["agent"]

OVERLAPPED = ("first", "second", "region")
OPENMP_SUM = "sum 19800\n"


@pytest.fixture
def program(agent):
    return agent.build("marker_itt.c", *agent.itt_flags())


@pytest.mark.parametrize("how", ["launched", "attached"])
def test_tasks_keep_their_names_their_nesting_and_their_frames(agent, program, how):
    trace = agent.trace([program, "tasks"], how=how)
    assert trace.paths(leaving_out=OVERLAPPED) == {
        ("game", "update"): 3,
        ("physics", "update/solve"): 3,
        ("game", "update/0x1234"): 3,
    } | ({("game", "early"): 1} if how == "launched" else {})
    assert trace.in_order_of("ts", OVERLAPPED) == list(OVERLAPPED)
    assert trace.in_order_of("finish", OVERLAPPED) == ["first", "region", "second"]
    assert [mark.name for mark in trace.marks] == ["hit"] * 3
    updates = [phase for phase in trace.phases if phase.name == "update"]
    for index, (frame, update) in enumerate(zip(trace.frames, updates, strict=True)):
        assert (frame.domain, frame.position) == ("game", index)
        assert frame.ts < update.ts < update.finish < frame.finish
    assert {each.source for each in trace.phases + trace.frames} == {"itt"}
    assert trace.anomalies() == ({} if how == "launched" else {"unmatched_ends": 1})


def test_frames_pair_by_id_across_threads_or_are_submitted_whole(agent, program):
    trace = agent.trace([program, "frames"])
    frames = [frame for frame in trace.frames if frame.domain == "game"]
    assert len(frames) == 4
    open_at_marks = [
        "".join(str(i) for i, frame in enumerate(frames) if frame.ts < mark.ts < frame.finish)
        for mark in trace.marks
    ]
    assert open_at_marks == ["0", "1", "", "2", "23", "3", ""]
    assert trace.anomalies() == {"unmatched_ends": 1}

    base = int(trace.other["monotonic_base_ns"])
    times = [int(time) - base for time in re.findall(r"^time (\d+)", trace.run.stdout, re.M)]
    whole, until_now = (frame for frame in trace.frames if frame.domain == "submitted")
    assert [whole.ts, whole.finish, until_now.ts] == pytest.approx(times[:3], abs=2)
    assert times[2] < until_now.finish < times[3]


def test_counters_have_their_true_values_after_a_late_attach(agent, program):
    trace = agent.trace([program, "counters"], how="attached")
    expected = {
        "enemies": [1004, 1010, 1000, 1],
        "shots": [21, 11, 10],
        "u64": [2**40],
        "s64": [-(2**40)],
        "u32": [2**32 - 1],
        "s32": [-32],
        "u16": [2**16 - 1],
        "s16": [-16],
        "float": [0.5],
        "double": [-0.25],
    }
    assert {name: trace.counter(name) for name in expected} == expected
    assert len(trace.counters) == len(expected)


def test_nothing_is_reported_while_the_program_has_paused_collection(agent, program):
    trace = agent.trace([program, "paused"], how="attached")
    phases = [(trace.path(phase), bool(phase.unfinished)) for phase in trace.phases]
    assert phases == [("cut by the pause", True), ("resumed", False)]
    assert trace.counter("enemies") == [2]


def test_null_and_absurd_arguments_harm_neither_the_program_nor_the_trace(agent, program):
    trace = agent.trace([program, "odd-arguments"])
    assert len(trace.phases) == 3
    assert trace.path(trace.phases[-1]) == "survived"
    assert trace.counter("real") == [2]
    assert trace.frames == []


def test_asking_again_for_the_same_handles_takes_no_more_memory(agent, program):
    env = environment(INTEL_LIBITTNOTIFY64=agent.library)
    before, after = subprocess.check_output([program, "handles"], env=env).split()
    assert int(before) == int(after) > 0


def on_libomp(agent, compiler):
    """GCC's calls lead libomp down other paths than Clang's, and one of them can abort."""
    runtime = ["-Wl,--as-needed", "-l:libomp.so.5"] if compiler == "gcc" else []
    flags = ["-g", "-fopenmp", *runtime, *agent.itt_flags()]
    program = agent.build("marker_openmp.c", *flags, name=f"openmp-{compiler}", compiler=compiler)
    needed = subprocess.check_output(["readelf", "--dynamic", program], text=True)
    assert "libomp.so.5" in needed
    assert "libgomp" not in needed
    return program


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("wanted", [0, 1])
@pytest.mark.parametrize("mode", range(4))
def test_libomp_runs_unharmed_in_each_frame_mode(agent, compiler, wanted, mode):
    env = environment(
        INTEL_LIBITTNOTIFY64=agent.library,
        KMP_FORKJOIN_FRAMES_MODE=mode,
        BPFTRACE_GPU_OPENMP=wanted,
    )
    assert subprocess.check_output([on_libomp(agent, compiler)], env=env, text=True) == OPENMP_SUM


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [(0, {}), (1, {"parallel": 4, "barrier": 8, "barrier-imbalance": 4})],
)
def test_libomps_frames_appear_only_when_asked_for(agent, wanted, expected):
    """Mode 1 reports barriers, mode 2 their imbalance, and mode 3 barriers and regions."""
    script = 'for mode in 0 1 2 3; do KMP_FORKJOIN_FRAMES_MODE=$mode "$0" || exit; done'
    command = ["sh", "-c", script, on_libomp(agent, "clang")]
    trace = agent.trace(command, env=environment(BPFTRACE_GPU_OPENMP=wanted))
    assert trace.run.stdout.startswith(OPENMP_SUM * 4)
    kinds = (re.sub(r"main\$omp\$([a-z-]+).*", r"\1", frame.domain) for frame in trace.frames)
    assert Counter(kinds) == {"solver": 4} | expected
