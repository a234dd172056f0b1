"""--from, --to and --pid, and what is said of a trace that is too large."""

import json
import subprocess

import pytest

import forged
from forged import STARTS_SEGMENT, Script
from harness import BUILD, REPO, Trace, perfetto_rows


@pytest.fixture
def everything(session, stage):
    return forged.everything(stage, session.folder / "all.bgt")


def export(session, capture, *options):
    session.run("export", capture, "-fo", "t.json", *options)
    return Trace(session.folder / "t.json", check=False)


def slices_between(trace, from_ns, to_ns):
    """What a window must hold, worked out from the trace alone."""
    spans = ((event, *trace.span_ns(event)) for event in trace.slices())
    return sorted(
        (event["pid"], event["cat"], event["name"], max(start, from_ns), min(end, to_ns))
        for event, start, end in spans
        if start < to_ns and (end > from_ns or start >= from_ns)
    )


@pytest.mark.parametrize(("start", "end"), [(2200, 4620), (0, 1300), (7500, 8000), (1000, 2000)])
def test_a_window_is_that_part_of_the_whole(session, everything, start, end):
    whole = export(session, everything)
    window = export(session, everything, "--from", f"{start}us", "--to", f"{end} us")
    assert window.monotonic_ns(0) == forged.at(start)
    expected = slices_between(whole, forged.at(start), forged.at(end))
    assert expected
    assert slices_between(window, 0, 2**62) == expected


def test_what_a_window_cuts_still_nests_and_says_how_long_it_was(session, everything):
    trace = export(session, everything, "--from", "2.2ms", "--to", "2.3ms", "--pid", "100")
    (rows,) = perfetto_rows(
        trace.path,
        """select s.name, depth, ts, dur, extract_arg(s.arg_set_id, 'args.uncut_us') as uncut
        from slice s join thread_track on track_id = thread_track.id join thread using (utid)
        where tid = 100 order by depth""",
    )
    assert [tuple(row.values()) for row in rows] == [
        ("forward", 0, 0, 100_000, 510),
        ("layer", 1, 0, 100_000, 490),
        ("cudaStreamSynchronize", 2, 0, 100_000, 400),
    ]
    cpu = [event for event in trace.events if event["name"] == "process.cpu (%)"]
    assert [(event["ts"], event["args"]["value"]) for event in cpu] == [(0, 75.5)] * 2


def test_a_window_reads_nothing_far_from_it_but_finds_a_call_that_spans_it(session, stage):
    """A damaged chunk shows whether it was read."""
    script = Script()
    thread = script.process(1)
    for second, count in enumerate([1, 1, 210_000, 1, 1]):
        for number in range(count):
            thread.call(
                "cudaFree", second * 10**6 + number, second * 10**6 + number, pointer=second
            )
        if second == 4:
            thread.sibling(2, "waiter").call("cudaDeviceSynchronize", 2_900_000, 4_900_000)
        script.flush((second + 1) * 10**6, STARTS_SEGMENT)
    capture = script.write(stage, session.folder / "c.bgt", 5 * 10**6)
    data = bytearray(capture.read_bytes())
    data[data.index(b"CHNK", data.index(b"CHNK", data.index(b"CHNK") + 1) + 1) - 8] ^= 0xFF
    capture.write_bytes(data)

    session.run("export", capture, "-o", "t.json", status=1).assert_says("damaged")
    trace = export(session, capture, "--from", "3.5", "--to", "3.6")
    assert [(call["name"], call["dur"]) for call in trace.calls()] == [
        ("cudaDeviceSynchronize", 1e5)
    ]


def test_a_window_with_no_coverage_near_it_joins_kernels_and_keeps_unique_pids(session, stage):
    script = Script()
    threads = [script.process(7, host=host) for host in ("left", "middle", "right")]
    for thread in threads:
        thread.cover(0, 10)
    for second, count in enumerate([1, 210_000]):
        for number in range(count):
            threads[0].call("cudaFree", second * 10**6 + number, second * 10**6 + number)
        script.flush((second + 1) * 10**6, STARTS_SEGMENT)
    for thread, kernel in zip(threads[::-1], ("right", "middle", "left"), strict=True):
        thread.launch(kernel, 2_500_000, 2_500_010, runs=(2_500_020, 2_500_030))
    capture = script.write(stage, session.folder / "c.bgt", 3 * 10**6)
    for process in json.loads(session.run("report", capture, "--json").stdout)["processes"]:
        trace = export(session, capture, "--from", "2.4", "--pid", str(process["unique_pid"]))
        (kernel,) = (event for event in trace.events if event.get("cat") == "kernel")
        (launch,) = trace.calls()
        assert kernel["name"] == process["host"]
        assert kernel["args"]["correlation"] == launch["args"]["correlation"]


def test_a_pid_that_hosts_share_is_said_to_be(session, everything):
    run = session.run("export", everything, "-o", "t.json", "--pid", "100")
    run.assert_says("several processes have pid 100", "unique_pid")
    assert "several" not in session.run("export", everything, "-o", "u.json", "--pid", "200").stderr
    assert "Process 100: train (rank 1) on right" in session.run("report", everything).stdout


def test_a_loss_just_after_a_pause_shares_its_lane(session, everything):
    gaps = [event for event in export(session, everything).events if event.get("cat") == "gap"]
    assert (len(gaps), len({(gap["pid"], gap["tid"]) for gap in gaps})) == (4, 2)


def test_pid_chooses_processes_and_keeps_the_counters_of_devices(session, stage):
    script = Script()
    for pid in (1, 2, 3):
        script.process(pid).call("cudaFree", 10, 20, pointer=pid)
    script.reading("gpu.power", "W", 5, 300)
    capture = script.write(stage, session.folder / "c.bgt", 100)
    trace = export(session, capture, "--pid", "1, 3")
    assert sorted(trace.freed()) == [1, 3]
    assert [event["args"] for event in trace.events if event["ph"] == "C"] == [{"value": 300}]


def test_stacks_keep_to_the_window_and_the_pid(session, everything):
    session.run("export", everything, "-o", "t.folded", "--to", "3ms", "--pid", "200")
    (line,) = (session.folder / "t.folded").read_text().splitlines()
    assert "read_batch" in line
    session.run("export", everything, "-o", "t.svg", "--idle")
    assert "While the GPU was idle" in (session.folder / "t.svg").read_text()


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--from", "2s"], 1, "outside the capture.*10.0 ms long"),
        (["--from", "5ms", "--to", "5ms"], 2, "--to must be later"),
        (["--to", "1ms", "--from", "5ms"], 2, "--to must be later"),
        (["--to", "0"], 2, "--to must be later"),
        (["--from", "-1s"], 2, "not a time"),
        (["--from", "0 parsecs"], 2, "not a time"),
        (["--pid", "100,7"], 1, "no process 7"),
        (["--pid", "python"], 2, "not a pid"),
        (["--pid", ""], 2, "not a pid"),
        (["--idle"], 2, r"\.folded"),
    ],
)
def test_a_bad_choice_is_refused_and_writes_nothing(session, everything, options, status, message):
    session.run("export", everything, "-o", "t.json", *options, status=status).assert_says(message)
    assert session.files() == ["all.bgt"]


def test_an_empty_window_is_said_to_be_and_one_past_the_end_is_the_rest(session, everything):
    run = session.run("export", everything, "-o", "t.json", "--from", "9.5ms", "--pid", "200")
    run.assert_says("nothing was recorded in that window")
    assert export(session, everything, "--from", "0s", "--to", "1h").slices() == (
        export(session, everything).slices()
    )


def test_json_that_is_too_large_for_a_browser_is_said_to_be_before_it_is_written(session):
    subprocess.run(["make", "-s", "-C", REPO, "build/bench/generate"], check=True)
    subprocess.run(
        [BUILD / "bench/generate", "--calls", "3.1e6", session.folder / "c.bgt"], check=True
    )
    # The limit on a file's size ends the export early.
    small = {"wrapper": ["prlimit", "--fsize=1000000"], "status": 1}
    run = session.run("export", "c.bgt", "-o", "t.json", **small)
    run.assert_says("too large for a browser", "--from", r"\.pftrace", "view c.bgt", "cannot write")
    assert "browser" not in session.run("export", "c.bgt", "-o", "t.json", "--to", "10ms").stderr


@pytest.mark.parametrize("ending", ["json", "pftrace"])
def test_what_ended_just_before_a_rotated_part_began_is_exported(session, stage, ending):
    script = Script()
    thread = script.process(100)
    thread.marker("push", "early", -40)
    thread.launch("gemm", -30, -20)
    thread.marker("pop", "", -10)
    thread.launch("gemm", 10, 20)
    other = script.process(200)
    other.launch("gemm", -90, -80)
    session.run("export", script.write(stage, session.folder / "p.bgt", 100), "-o", f"t.{ending}")
    (rows,) = perfetto_rows(session.folder / f"t.{ending}", "select name from slice order by ts")
    names = [row["name"] for row in rows if row["name"] in {"early", "cudaLaunchKernel"}]
    assert names == ["cudaLaunchKernel", "early", "cudaLaunchKernel", "cudaLaunchKernel"]
