"""A capture of each released format opens whole. Never record one of these files again."""

from pathlib import Path

from harness import Trace

DATA = Path(__file__).parents[1] / "data"


def test_format_1(session):
    """Two simulated programs under --kernels, the second with a CUPTI that is refused."""
    capture, output = DATA / "format-1.bgt", session.folder / "trace.json"
    session.run("export", capture, "-o", output)
    trace = Trace(output)

    counts_and_nanoseconds = {
        "cuda_runtime": (1802, 254_478_876),
        "cuda_driver": (22, 96_621),
        "kernel": (114, 190_254_000),
        "gpu_memcpy": (60, 1_978_356),
        "gpu_memset": (30, 45_360),
        "gpu_event": (40, 24_000_500),
        "frame": (46, 392_159_681),
        "phase": (94, 5_329_387),
    }
    for category, expected in counts_and_nanoseconds.items():
        durations = [round(event["dur"] * 1000) for event in trace.slices(category)]
        assert (len(durations), sum(durations)) == expected, category
    assert trace.other["finished"]
    assert trace.other["host"] == "node1"
    assert "CUPTI version 99" in trace.other["notes"][0]

    report = session.run("report", capture).stdout
    for text in ("service (rank 3)", "training (rank 3)", "gemm(nanoseconds)", "train_step"):
        assert text in report
