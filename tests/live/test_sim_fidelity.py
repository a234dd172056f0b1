"""The simulator itself: it declares what NVIDIA declares, and keeps CUDA's rules."""

import re
import subprocess

import pytest

import nvidia
from declarations import Declarations
from harness import PATIENCE_S, REPO
from stage import PROGRAMS

pytest_plugins = ["simulator"]

SOURCES = REPO / "tests/simgpu"
RULES = re.findall(r"^\tRULE\((\w+)\)", (PROGRAMS / "sim_rules.c").read_text(), re.MULTILINE)


@pytest.mark.parametrize(("api", "result"), [("driver", "CUresult"), ("runtime", "cudaError_t")])
def test_every_call_has_the_type_that_the_real_headers_give_it(api, result):
    source = f"""
        #include <cuda.h>
        #include <cuda_runtime_api.h>
        #define CALL(name, parameters, arguments) _Static_assert( \\
            __builtin_types_compatible_p(__typeof__(name), {result} parameters), #name);
        #define PAIR(name, suffix, parameters, arguments) \\
            CALL(name, parameters, arguments) CALL(name##suffix, parameters, arguments)
        #include "{SOURCES}/{api}_calls.h"
    """
    flags = ["-D__CUDA_API_VERSION_INTERNAL", f"-I{nvidia.toolkit(13)}/include"]
    command = ["gcc", "-w", "-fsyntax-only", *flags, "-x", "c", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_constants_and_layouts_are_those_of_the_real_headers():
    text = (SOURCES / "cuda_types.h").read_text()
    constants = re.findall(r"^\t(\w+) = ", text, re.MULTILINE)
    expressions = [*constants, "(long)CU_STREAM_LEGACY", "(long)CU_STREAM_PER_THREAD"]
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", text, re.DOTALL):
        expressions += [f"offsetof({name}, {member})" for member in re.findall(r"(\w+)[,;]", body)]
        expressions.append(f"sizeof({name})")
    assert len(constants) > 40 and "offsetof(CUlaunchConfig, hStream)" in expressions
    ours = Declarations(["cuda_types.h"], [f"-I{SOURCES}"])
    assert ours.evaluate(expressions) == nvidia.headers(13).evaluate(expressions)


@pytest.mark.parametrize("rule", RULES)
def test_it_keeps_the_rule_that(session, simulator, rule):
    program = session.spawn([simulator.build("sim_rules.c"), rule], env=simulator.environment())
    assert program.wait(PATIENCE_S) == 0


def test_elapsed_times_tick_and_drift(session, simulator):
    command = [simulator.build("sim_random.c"), 1, 1, 40]
    assert session.spawn(command, env=simulator.environment(drift_ppm=5000)).wait(PATIENCE_S) == 0
    truth = simulator.truth()
    assert len(truth.reads) > 50
    for read in truth.reads:
        start, stop = truth.records[read.start], truth.records[read.stop]
        drifted = (stop.time - start.time) * (0.995 if start.device % 2 else 1.005)
        ticks = round(read.ms * 2000)
        assert read.ms == pytest.approx(ticks / 2000, rel=2**-23)
        assert ticks * 500 == pytest.approx(drifted, abs=501)
