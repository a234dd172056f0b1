"""`report` and `export` on files that are not whole captures."""

import json
import random
import time

import pytest

from harness import Trace


@pytest.fixture
def capture(puppets):
    """The bytes of a capture of 200 numbered calls, in more than one chunk."""
    puppet, run = puppets.attached(13, output="whole.bgt")
    puppet.call("cudaFree", 1, count=100)
    time.sleep(1.2)
    puppet.call("cudaFree", 101, count=100)
    puppet.exit()
    return run.wait().output.read_bytes()


def read_both_ways(session, content):
    """Says whether the product read what it could, which it may do only with a warning."""
    source, output = session.folder / "bad.bgt", session.folder / "bad.json"
    source.write_bytes(content)
    output.unlink(missing_ok=True)
    before = session.files()
    runs = [session.start("report", source), session.start("export", source, "-o", output)]
    statuses = {run.process.wait(60) for run in runs}
    assert statuses in ({0}, {1}), [run.stderr for run in runs]
    assert source.read_bytes() == content
    if statuses == {1}:
        for run in runs:
            run.assert_says("bad.bgt", "damaged|not a capture|version")
        assert session.files() == before
        return False
    for run in runs:
        assert "truncated" in run.stdout + run.stderr
    events = json.loads(output.read_text())["traceEvents"]
    freed = [int(each["args"]["pointer"], 16) for each in events if each["name"] == "cudaFree"]
    assert freed == sorted(set(freed) & set(range(1, 201)))
    return True


def test_a_capture_cut_anywhere_is_never_taken_for_whole(session, capture):
    for length in [*range(0, len(capture), len(capture) // 40), len(capture) - 1]:
        salvaged = read_both_ways(session, capture[:length])
    assert salvaged
    assert Trace(session.folder / "bad.json").freed()[:100] == list(range(1, 101))


def test_a_flipped_bit_anywhere_is_refused(session, capture):
    chosen = random.Random(1)
    for offset in [*range(0, 64, 3), *chosen.sample(range(len(capture)), 40), len(capture) - 1]:
        damaged = bytearray(capture)
        damaged[offset] ^= 1 << chosen.randrange(8)
        assert not read_both_ways(session, damaged)


@pytest.mark.parametrize(
    "content",
    [b"", b'{"traceEvents": []}', b"\x7fELF" + bytes(4096), random.Random(2).randbytes(4096)],
    ids=["empty", "json", "elf", "noise"],
)
def test_a_foreign_file_is_refused(session, content):
    assert not read_both_ways(session, content)


@pytest.mark.parametrize(
    ("path", "cause"), [("missing.bgt", "no such file"), (".", "directory|not a capture")]
)
def test_a_capture_that_cannot_be_read(session, path, cause):
    session.run("report", path, status=1).assert_says(path, cause)
    session.run("export", path, "-o", "trace.json", status=1).assert_says(path, cause)
    assert session.files() == []


def test_an_export_replaces_a_file_only_by_force(session, capture):
    output = session.folder / "trace.json"
    output.write_text("precious")
    session.run("export", "whole.bgt", "-o", output, status=1).assert_says("exists", r"-f\b|force")
    assert output.read_text() == "precious"
    session.run("export", "whole.bgt", "-o", output, "-f")
    assert Trace(output).freed() == list(range(1, 201))
    assert (session.folder / "whole.bgt").read_bytes() == capture
