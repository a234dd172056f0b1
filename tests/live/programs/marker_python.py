"""Python's nvtx package, in each of its styles."""

import sys

import nvtx


@nvtx.annotate(domain="model")
def forward():
    nvtx.push_range("layer é", domain="model", category="compute", payload=3)
    nvtx.mark("activated", domain="model")
    nvtx.pop_range(domain="model")


# The package loads NVTX, and so the agent, at its first use.
nvtx.get_domain()
print("ready", flush=True)
sys.stdin.read()
for _ in range(3):
    with nvtx.annotate("step"):
        forward()
nvtx.end_range(nvtx.start_range("save", domain="disk"))
