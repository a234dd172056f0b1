"""NVTX's payload extension, by its real headers. test_nccl.py has NCCL's own copy of them."""

import subprocess

import pytest

from harness import environment

pytest_plugins = ["agent"]

STAND_IN = "(named in a payload)"
NCCL_REVISION = "0x0103"
UNKNOWN_REVISION = "0x0201"


def build(agent, revision=None):
    flags = [*agent.nvtx_flags(), "-pthread"]
    if revision:
        flags.append(f"-DNVTX_EXT_PAYLOAD_COMPATID={revision}")
    return agent.build("marker_payload.c", *flags, name=f"payload-{revision or 'own'}")


@pytest.mark.parametrize(
    ("revision", "how"), [(None, "launched"), (None, "attached"), (NCCL_REVISION, "launched")]
)
def test_plain_and_payload_calls_end_each_others_ranges(agent, revision, how):
    trace = agent.trace([build(agent, revision), "mixed"], how=how)
    assert [(phase.domain, trace.path(phase)) for phase in trace.phases] == [
        ("", "outer"),
        ("net", "outer/init"),
        ("net", f"outer/{STAND_IN}"),
        ("", f"outer/{STAND_IN}"),
        ("net", "transfer"),
        ("", STAND_IN),
    ]
    first, second = trace.phases[-2:]
    assert first.ts < second.ts < first.finish < second.finish
    assert [mark.name for mark in trace.marks] == [STAND_IN]
    assert trace.anomalies() == {}


def test_threads_may_all_begin_with_a_payload_call(agent):
    trace = agent.trace([build(agent), "crowd"])
    assert trace.paths() == {("", STAND_IN): 8}
    assert trace.anomalies() == {}


@pytest.mark.parametrize(("revision", "served"), [(None, [STAND_IN]), (UNKNOWN_REVISION, [])])
def test_what_is_not_served_does_nothing_and_leaves_domains_enabled(agent, revision, served):
    trace = agent.trace([build(agent, revision), "unserved"])
    assert [mark.name for mark in trace.marks] == [*served, "enabled"]
    assert not trace.phases
    assert trace.anomalies() == {}


def test_a_table_of_another_shape_is_left_alone(agent):
    env = environment(NVTX_INJECTION64_PATH=agent.library)
    lines = subprocess.check_output([build(agent), "offers"], env=env, text=True).splitlines()
    assert lines == ["usual 5", "two-slots 0", "no-segment 0", "short 0", "next-nvtx 0"]
