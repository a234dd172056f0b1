"""The merge command's messages, and captures of format 1. tests/unit/merge has the logic."""

import shutil

import pytest

from harness import REPO, Trace
from machine import FREE

pytest_plugins = ["simulator"]

FORMAT_1 = REPO / "tests/data/format-1.bgt"


@pytest.fixture
def captures(puppets, session, simulator):
    """Two that overlap, and a later one. No test may change them."""
    started = [puppets.start(None) for _ in range(2)]
    for puppet in started:
        puppet.open(simulator.folder / "libcuda.so.1")
    runs = [
        session.attach(puppet.process.pid, *options, output=f"{name}.bgt")
        for puppet, name, options in zip(started, "ab", [[], ["--api", "driver"]], strict=True)
    ]
    for number, (puppet, run) in enumerate(zip(started, runs, strict=True)):
        puppet.call(FREE, 10 * number + 1, count=2)
        run.process.terminate()
        run.wait()
    session.attach(started[0].process.pid, "-d", "1ms", output="later.bgt").wait()
    before = {path: path.read_bytes() for path in session.folder.iterdir()}
    yield
    assert {path: path.read_bytes() for path in before} == before


def test_what_does_not_belong_together_is_refused_and_the_rest_is_merged(session, captures):
    def refused(*inputs, output="all.bgt", status=1):
        run = session.run("merge", *inputs, "-f", "-o", output, status=status)
        assert "all.bgt" not in session.files()
        return run

    whole = (session.folder / "b.bgt").read_bytes()
    (session.folder / "damaged.bgt").write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    shutil.copy(session.folder / "a.bgt", session.folder / "copy.bgt")
    refused("a.bgt", "b.bgt", "./a.bgt").assert_says("a.bgt and ./a.bgt are the same capture")
    refused("a.bgt", "copy.bgt").assert_says("same capture")
    refused("a.bgt", "later.bgt").assert_says("do not overlap", "later.bgt begins .* after a.bgt")
    refused("damaged.bgt", "a.bgt", "gone.bgt", ".").assert_says(
        "damaged.bgt is damaged", "gone.bgt: No such file", r"\. is not a capture", "3 of the 4"
    )
    refused("a.bgt", "b.bgt", output="./b.bgt").assert_says("never changed")
    refused("a.bgt", "b.bgt", output="all.json", status=2).assert_says(r"writes a \.bgt")
    refused(status=2).assert_says("takes captures")

    session.run("merge", "a.bgt", "b.bgt", "-o", "all.bgt").assert_says("b.bgt .* another --api")
    session.run("merge", "a.bgt", "-o", "all.bgt", status=1).assert_says("already exists")
    session.run("merge", "all.bgt", "b.bgt", "-o", "c.bgt", status=1).assert_says("both hold")
    session.run("export", "all.bgt", "-o", "all.json")
    assert Trace(session.folder / "all.json").freed() == [1, 2, 11, 12]


def test_a_capture_of_format_1_is_merged_whole(session):
    def slices(capture):
        session.run("export", capture, "-f", "-o", "trace.json")
        trace = Trace(session.folder / "trace.json", check=False)
        found = [(each["cat"], each["name"], trace.span_ns(each)) for each in trace.slices()]
        return sorted(found)

    session.run("merge", FORMAT_1, "-o", "merged.bgt")
    assert slices("merged.bgt") == slices(FORMAT_1) != []


def test_an_unfinished_capture_is_merged_as_far_as_it_goes(session):
    (session.folder / "cut.bgt").write_bytes(FORMAT_1.read_bytes()[:-1])
    session.run("merge", "cut.bgt", "-o", "merged.bgt").assert_says("cut.bgt is unfinished")
    assert "cut.bgt is unfinished" in session.run("report", "merged.bgt").stdout
