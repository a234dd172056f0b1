"""--trigger makes the flight recorder save the moment when something was slow."""

import subprocess

import pytest

from harness import Trace, wait_until
from training import MARKED

pytest_plugins = ["simulator", "training"]

SLOW_US = 500_000


@pytest.mark.parametrize(
    ("habit", "options", "rule", "category", "name"),
    [
        ("slow-load", MARKED, "frame>500ms", "frame", "train_step"),
        ("slow-load", (), "frame>500ms", "frame", "step"),
        ("slow-load", MARKED, "phase:load_*>500ms", "phase", "load_batch"),
        ("slow-sync", (), "call:cudaDeviceSync*>0.5s", "cuda_runtime", "cudaDeviceSynchronize"),
    ],
    ids=["marked frame", "inferred frame", "phase", "call"],
)
def test_something_slow_is_saved_while_the_program_runs(
    session, training, habit, options, rule, category, name
):
    run = training.launch(
        [habit], *options, "--trigger", rule, output="trace.json", stdin=subprocess.PIPE
    )
    wait_until(lambda: "trace.0001." in run.stderr, "the snapshot")
    run.process.stdin.close()
    run.wait().assert_says(f"triggered.*{name}")
    snapshot = Trace(session.folder / "trace.0001.json", check=category == "phase")
    assert any(each["dur"] > SLOW_US for each in snapshot.slices(category, name=name))
    assert "trace.0002.bgt" not in session.files()


def test_only_what_a_rule_names_and_exceeds_is_saved(session, training):
    rules = ["frame>50s", "phase:unheard_of>1ms", "call:cudaHostAlloc>1us"]
    options = [word for rule in rules for word in ("--trigger", rule)]
    training.launch(["slow-load"], *MARKED, *options, output="trace.bgt").wait()
    assert session.files() == ["trace.bgt"]


def test_many_slow_frames_in_one_window_are_one_snapshot(session, training):
    training.launch([], *MARKED, "--trigger", "frame>1us", output="trace.bgt").wait()
    assert session.files() == ["trace.0001.bgt", "trace.bgt"]


@pytest.mark.parametrize("rule", ["frame", "frame>", "frame>fast", ">50ms"])
def test_a_rule_that_cannot_be_read_is_refused_with_an_example(session, rule):
    session.run("--trigger", rule, "--", "true", status=2).assert_says("frame>50ms")
