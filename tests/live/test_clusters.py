"""An ordinary user's job under real launchers and the real sudo, and the merge of its captures."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import nccl_job
from harness import BUILD, NOBODY, REPO, Trace, wait_until
from machine import FREE, METHODS
from nccl_job import RANKS, assert_names_the_slow_rank
from puppet import Puppet
from stage import C_FLAGS, PROGRAMS

pytest_plugins = ["simulator", "machine", "cluster_node"]

STEPS = 30
# Debian's Open MPI would look for fabrics, and spin on cores that the ranks share.
QUIET_MPI = {"OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_mpi_yield_when_idle": "1"}
PR_SET_NO_NEW_PRIVS = 38
CAPABILITIES = {"BPF": 39, "PERFMON": 38, "SYS_ADMIN": 21}


def trace_job(node, simulator, *launcher):
    node.variables |= QUIET_MPI
    job = nccl_job.command(nccl_job.build(simulator, "mpi"), STEPS)
    options = ["--sudo", "--phase", "load_batch", "-o", "job-%r.bgt"]
    run = node.start(*options, "--", *job, launcher=launcher).wait()
    captures = [node.home / f"job-{rank}.bgt" for rank in range(RANKS)]
    for rank, capture in enumerate(captures):
        assert f"rank {rank} is uid {NOBODY}" in run.stdout
        assert (capture.stat().st_uid, capture.stat().st_mode & 0o777) == (NOBODY, 0o600)
    return captures


def merge(node, captures):
    """What merge says, and then the report."""
    merging = node.start("merge", *captures, "-f", "-o", "job.bgt").wait()
    return merging.stdout, node.start("report", "job.bgt").wait().stdout


def move_to_another_host(capture, ahead_ms, folder):
    libraries = [BUILD / "libstages.a", "-lzstd", "-lz", "-liberty", "-lm", "-pthread"]
    sources = [f"-I{REPO}/include", f"-I{REPO}/user", PROGRAMS / "other_host.c", *libraries]
    subprocess.run(["gcc", *C_FLAGS, *sources, "-o", folder / "other_host"], check=True)
    with capture.open("rb") as original:
        moved = subprocess.check_output([folder / "other_host", str(ahead_ms)], stdin=original)
    capture.write_bytes(moved)


def reductions_ns(node, check):
    """When each all-reduce of the merged capture began, and the trace."""
    node.start("export", "job.bgt", "-f", "-o", "job.json").wait()
    trace = Trace(node.home / "job.json", check=check)
    calls = sorted(trace.slices("nccl", name="ncclAllReduce"), key=lambda call: call["tid"])
    return [trace.span_ns(call)[0] for call in calls], trace


def test_open_mpi_ranks_merge_and_name_the_slow_one_also_when_a_clock_is_off(node, simulator):
    captures = trace_job(node, simulator, "mpirun", "--oversubscribe", "-np", str(RANKS))
    said, report = merge(node, captures)
    assert "one clock" in said
    assert_names_the_slow_rank(report, "in phase load_batch")
    truth, _ = reductions_ns(node, check=False)
    assert len(truth) == RANKS * STEPS * 2

    # By its wall clock, this rank would be the last by far.
    move_to_another_host(captures[1], 750, node.machine.folder)
    said, report = merge(node, captures)
    assert re.search(r"-7[45]\d ms .* elsewhere: collectives", said)
    assert_names_the_slow_rank(report, "in phase load_batch")
    assert "remaining uncertainty" in report
    aligned, trace = reductions_ns(node, check=True)
    labels = [event["args"] for event in trace.events if event["name"] == "process_name"]
    (error_ns,) = {label["clock_error_ns"] for label in labels if label["host"] == "elsewhere"}
    assert max(abs(a - b) for a, b in zip(aligned, truth, strict=True)) <= error_ns


def test_slurm_ranks_merge_and_name_the_slow_one(node, simulator):
    node.start_slurm()
    captures = trace_job(node, simulator, "srun", "--mpi=pmix", "-n", str(RANKS))
    assert_names_the_slow_rank(merge(node, captures)[1], "in phase load_batch")


def test_the_command_keeps_its_environment_descriptors_and_status(node):
    reading, writing = os.pipe()
    node.variables["KEPT"] = "a value"
    script = f'echo "$KEPT $LD_LIBRARY_PATH ${{SUDO_UID-}}" >&{writing}; exit 7'
    node.start("--sudo", "-o", "a.bgt", "--", "bash", "-c", script, pass_fds=[writing]).wait(7)
    os.close(writing)
    with open(reading) as pipe:
        assert pipe.read() == f"a value {node.variables['LD_LIBRARY_PATH']} \n"


def own_puppet(node, simulator, *wrapper):
    puppet = Puppet()
    node.spawn(*wrapper, node.machine.puppet_program, stdin=puppet.stdin)
    puppet.open(simulator.folder / "libcuda.so.1")
    return puppet, puppet.who().pid


def tracer_status(node):
    processes = node.machine.outside(Path("/proc"))
    (status,) = (
        (path.parent / "status").read_text()
        for path in processes.glob("[0-9]*/cmdline")
        if path.read_bytes().split(b"\0")[:2] == [bytes(node.product), b"confined"]
        and (path.parent / "comm").read_text() == "bpftrace-gpu\n"
        and "\nThreads:\t1\n" not in (path.parent / "status").read_text()
    )
    return dict(line.split(":\t", 1) for line in status.splitlines())


@pytest.mark.parametrize("method", [METHODS[0], METHODS[-1]])
def test_a_user_attaches_to_their_own_job_with_a_tracer_that_is_not_root(node, simulator, method):
    puppet, pid = own_puppet(node, simulator, "setpriv", "--no-new-privs")
    output = node.home / "own.json"
    run = node.start("--sudo", "--attach", method, "-p", pid, "-o", output, output=output)
    run.wait_until_tracing()
    status = tracer_status(node)
    assert status["Uid"].split() == [str(NOBODY)] * 4
    assert int(status["CapEff"], 16) == sum(1 << bit for bit in CAPABILITIES.values())
    puppet.call(FREE, 1, count=3)
    run.process.send_signal(signal.SIGTERM)
    assert Trace(run.wait().output, check=False).freed() == [1, 2, 3]
    assert "3 calls" in run.stdout
    puppet.close()


def test_the_rule_gives_the_user_nothing_of_anyone_else(node, simulator):
    def refused(*arguments, status=1):
        return node.start("confined", *arguments, launcher=["sudo", "-n"]).wait(status)

    roots = node.machine.puppet(wrapper=["setpriv", "--no-new-privs"]).pid
    may_gain, pid = own_puppet(node, simulator)
    refused(0, "-p", roots).assert_says("not yours")
    refused(roots, "--", "true").assert_says("not yours")
    refused(0, "-p", pid).assert_says("may yet gain", "setpriv --no-new-privs")
    refused(0, "-a", status=2).assert_says("only your own")
    refused(0, "--", "touch", "ran", status=2).assert_says("only your own")
    refused(0, "-p", pid, "--stacks", "5000", status=2).assert_says("--stacks up to")
    roots_file = node.product.parent / "roots.bgt"
    node.start("--sudo", "-o", roots_file, "--", "touch", "ran").wait(1).assert_says("denied")
    assert "password" in node.start("-a", launcher=["sudo", "-n"]).wait(1).stderr
    assert not roots_file.exists()
    assert list(node.home.iterdir()) == []
    may_gain.close()


def test_with_no_rule_nothing_is_run_and_the_message_gives_one(node):
    node.product = Path(shutil.copy(node.product, node.home))
    run = node.start("--sudo", "--no-agent", "--", "touch", "ran").wait(1)
    run.assert_says(rf"NOPASSWD: {node.product} confined \*")
    assert not (node.home / "ran").exists()


def test_the_capture_is_finished_when_a_launcher_kills_the_job(node, simulator):
    job = nccl_job.command(nccl_job.build(simulator), 0)
    run = node.start("--sudo", "-o", "node.bgt", "--", *job).wait_until_tracing()
    wait_until(lambda: run.stdout.count("is uid") == RANKS, "the ranks")
    os.killpg(run.process.pid, signal.SIGKILL)

    def finished():
        report = node.start("report", "node.bgt")
        return not report.process.wait() and "unfinished" not in report.stdout and report.stdout

    assert wait_until(finished, "the capture's end").count("ncclCommInitRank") == RANKS


def test_a_child_that_could_gain_privileges_is_not_followed(node, simulator):
    """The flag is each thread's own, and this child comes from a thread that lacks it."""
    script = (
        "import ctypes, os, subprocess, sys, threading\n"
        "def later(): os.read(0, 1); subprocess.run(sys.argv[1:])\n"
        "threading.Thread(target=later).start()\n"
        f"ctypes.CDLL(None).prctl({PR_SET_NO_NEW_PRIVS}, 1, 0, 0, 0)\n"
        "os.write(0, b'%d\\n' % os.getpid())"
    )
    puppet = Puppet()
    node.spawn("python3", "-c", script, node.machine.puppet_program, stdin=puppet.stdin)
    (pid,) = puppet.receive()
    run = node.start("--sudo", "-p", pid, "-o", "own.bgt").wait_until_tracing()
    puppet.send("")
    puppet.open(simulator.folder / "libcuda.so.1")
    puppet.call("usleep", 200_000)
    puppet.call(FREE, 1)
    puppet.exit()
    assert run.wait().stdout.startswith("0 CUDA calls")
    puppet.close()
