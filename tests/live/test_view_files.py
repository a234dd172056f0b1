"""`view` printed and as SVG, its totals, and its index."""

import json
import os
import random
import re
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest

from forged import Script
from harness import BUILD, environment
from viewing import job, totals

SVG = "{http://www.w3.org/2000/svg}"
BUSY = """import time
def decode():
    while time.thread_time() < 0.5:
        sum(range(20000))
decode()
"""


@pytest.fixture
def view(session):
    def run(*arguments, status=0, **settings):
        settings = {"XDG_CACHE_HOME": session.folder / "cache", "LC_ALL": "C.UTF-8"} | settings
        return session.run("view", *arguments, status=status, env=environment(**settings))

    return run


@pytest.fixture
def capture(session, stage):
    return job(stage, session.folder / "job.bgt", 4)


@pytest.fixture
def generated(session):
    """Long enough for several chapters of the index on each thread."""
    path = session.folder / "generated.bgt"
    shape = ["--calls=60000", "--processes=3", "--threads=2", "--kernels=1", "--seconds=2"]
    subprocess.run([BUILD / "bench/generate", *shape, "--frames=1", path], check=True)
    return path


def by_first_word(shown):
    return {name.split()[0]: figures for name, figures in shown.items()}


def assert_agree(shown, counts, times):
    """Times are printed with three digits."""
    assert {name: count for name, (count, _) in shown.items()} == counts
    assert {name: time for name, (_, time) in shown.items()} == pytest.approx(times, rel=0.005)


@pytest.mark.parametrize("depth", ["calls", "gpu-work"])
def test_totals_are_those_of_the_report(session, view, generated, capture, depth):
    path = generated if depth == "calls" else capture
    counts, times = Counter(), Counter()
    for process in json.loads(session.run("report", "--json", path).stdout)["processes"]:
        for row in process["calls"] if depth == "calls" else process["gpu"]["kernels"]:
            counts[row["name"]] += row["count"]
            times[row["name"]] += row["total_ns"]
    assert len(counts) >= 2
    assert_agree(by_first_word(totals(view(path, "--depth", depth).stdout)), counts, times)


def test_totals_are_exact_at_any_zoom_and_width(session, view, generated):
    session.run("export", generated, "-o", "all.json")
    events = json.loads((session.folder / "all.json").read_text())["traceEvents"]
    calls = [
        (event["name"], round(event["ts"] * 1000), round(event["dur"] * 1000))
        for event in events
        if event.get("cat") == "cuda_runtime"
    ]
    chance = random.Random(8)
    for length in (2000, 10**5, 10**7, 10**9):
        # It begins inside a call.
        start = chance.choice([time for _, time, _ in calls if time < 9 * 10**8]) + 1000
        counts, times = Counter(), Counter()
        for name, time, taken in calls:
            if time < start + length and time + taken > start:
                counts[name] += 1
                times[name] += min(time + taken, start + length) - max(time, start)
        window = ["--from", f"{start}ns", "--to", f"{start + length}ns"]
        shown = totals(view(generated, *window, COLUMNS=chance.randrange(100, 300)).stdout)
        assert_agree(by_first_word(shown), counts, times)


@pytest.mark.parametrize("count, label", [(30, "100 .* node29 "), (60, "node58 to node59 ")])
def test_hosts_tell_equal_pids_apart_and_helpers_share_a_line(session, stage, view, count, label):
    script = Script()
    for number in range(count):
        script.process(100, host=f"node{number}").call("cudaFree", 10, 20, pointer=1)
        script.process(200, "loader", host=f"node{number}").sample(50, "main", "decode")
    shown = view(script.write(stage, session.folder / "hosts.bgt", 100)).stdout
    assert re.search(label, shown), shown
    assert re.search(rf"only sampled +\({count}\) E+ *$", shown, re.MULTILINE), shown
    assert re.search(rf" 10.0% +{count} . A cudaFree", shown), shown


@pytest.mark.parametrize("width", [20, 41, 80, 300])
def test_print_is_plain_text_of_the_width_asked_for(view, capture, width):
    run = view(capture, COLUMNS=width, LC_ALL="C")
    assert re.fullmatch(r"[ -~\n]+", run.stdout)
    assert max(map(len, run.stdout.splitlines())) == width
    run.assert_says("42 events were lost")


def test_the_svg_is_the_same_picture_and_names_stay_text(session, view, capture):
    view(capture, "-o", "job.svg")
    picture = ElementTree.parse(session.folder / "job.svg")
    assert {element.tag.removeprefix(SVG) for element in picture.iter()} == {
        *("svg", "style", "rect", "path", "text", "title")
    }
    texts = [element.text for element in picture.iter(SVG + "text")]
    titles = [element.text for element in picture.iter(SVG + "title")]
    assert titles.count("#7 step, 40.0 ms") == 4
    assert any('[31m<b>&"' in title for title in titles)
    assert {"4030 train (rank 3)", "load_batch", "slow frame", "42 events were lost."} <= set(texts)
    assert re.search("In view: .*", view(capture).stdout)[0] in texts
    view(capture, "-o", "job.svg", status=1).assert_says("exists")
    view(capture, "-o", "job.svg", "-f", "--pid", "4010")
    assert "rank 3" not in (session.folder / "job.svg").read_text()


@pytest.mark.parametrize(
    "options, status, message",
    [
        (["--from", "9s"], 1, "240 ms"),
        (["--from", "20ms", "--to", "10ms"], 2, "--to"),
        (["--pid", "7"], 1, "nothing of a process 7"),
        (["--depth", "deep"], 1, "Choose from: frames, phases, phases2, marks, calls, gpu-work"),
        (["-o", "job.png"], 2, "writes .svg"),
    ],
)
def test_a_bad_choice_is_refused(session, view, capture, options, status, message):
    view(capture, "-o", "job.svg", *options, status=status).assert_says(message)
    assert set(session.files()) <= {"cache", "job.bgt"}


def test_nccl_is_summed_apart_from_the_calls_inside_it(session, stage, view):
    script = Script()
    thread = script.process(1)
    thread.launch("ncclDevKernel", 110, 190)
    thread.call("ncclAllReduce", 100, 200, stream=0, comm=1, seq=1)
    shown = view(script.write(stage, session.folder / "c.bgt", 300)).stdout
    assert "2 spans, 80.0 us in CUDA, 100 us in NCCL, of calls" in shown


def test_a_closed_line_gives_the_rank_once(session, stage, view):
    assert re.search(r"4040 train +rank 4 ", view(job(stage, session.folder / "c.bgt", 8)).stdout)


def test_the_svg_keeps_counter_names_and_the_shares_of_a_low_bar(session, stage, view):
    script = Script()
    thread = script.process(1)
    thread.launch("gemm", 500_000, 500_001)
    thread.call("cudaEventRecord", 500_002, 500_020, event=1, stream=0)
    thread.reading("cuda.copy_bandwidth.htod", "B/s", 2000, 200 * 2**20, span=1000)
    view(script.write(stage, session.folder / "c.bgt", 10**6), "-o", "c.svg")
    picture = ElementTree.parse(session.folder / "c.svg")
    texts = {element.text for element in picture.iter(SVG + "text")}
    assert {"cuda.copy_bandwidth.htod", "max 200 MiB/s"} <= texts
    bars = [path.get("d") for path in picture.iter(SVG + "path") if path.get("fill")]
    assert [re.findall(r"v(\d+)", bar) for bar in bars[:2]] == [["1"], ["4"]]


def test_an_empty_capture_and_a_damaged_one_are_said_to_be(session, stage, view, capture):
    view(Script().write(stage, session.folder / "empty.bgt", 10), status=1).assert_says("no calls")
    data = bytearray(capture.read_bytes())
    data[len(data) // 2] ^= 1
    capture.write_bytes(data)
    view(capture, status=1).assert_says("damaged")
    assert capture.read_bytes() == data


def test_the_index_is_private_and_kept_until_the_capture_changes(session, stage, view, capture):
    data = capture.read_bytes()
    first = view(capture).stdout
    (index,) = session.folder.glob("cache/*/*")
    assert not (index.stat().st_mode | index.parent.stat().st_mode) & 0o077
    with index.open() as held:
        assert view(capture).stdout == first
        assert os.path.samestat(index.stat(), os.fstat(held.fileno()))
    assert capture.read_bytes() == data
    assert session.files() == ["cache", "job.bgt"]
    assert ", 2 processes" in view(job(stage, capture, 2)).stdout


def test_a_damaged_index_changes_nothing(session, view, capture):
    first = view(capture).stdout
    (index,) = session.folder.glob("cache/*/*")
    whole, chance = index.read_bytes(), random.Random(8)
    damaged = [b"", whole[:100], whole[:-1], whole + b"x"]
    for place in chance.sample(range(len(whole)), 20):
        damaged.append(whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
    for data in damaged:
        index.write_bytes(data)
        assert view(capture).stdout == first


def test_it_works_where_no_index_can_be_kept(session, view, capture):
    view(capture, BPFTRACE_GPU_CACHE_SIZE="1K").assert_says("more than the cache may hold")
    folder = session.folder / "cache/bpftrace-gpu"
    folder.chmod(0o777)
    run = view(capture)
    run.assert_says("cannot be kept")
    assert "rank 3" in run.stdout
    assert not list(folder.iterdir())


def test_a_recorded_python_job_has_its_functions(session, view):
    script = session.folder / "busy.py"
    script.write_text(BUSY)
    run = session.launch(["/usr/bin/python3", script], output="t.bgt").wait()
    shown = view(run.capture).stdout
    assert re.search(r" \d+ . Q decode$", shown, re.MULTILINE), shown
