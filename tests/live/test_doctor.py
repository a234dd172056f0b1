"""doctor: what works, what would be probed, and the remedy for what is missing."""

import re
import subprocess

from harness import environment
from machine import AS_NOBODY, FREE

pytest_plugins = ["machine"]


def test_it_finds_a_cuda_process_and_its_files(machine, driver):
    user = machine.puppet(f"open {driver}", RANK=2)
    other = machine.puppet()
    report = machine.run("doctor").stdout

    assert re.search(r"ok +BPF", report)
    assert re.search(rf"^ +{user.pid} .*puppet.*\n +rank 2\n +file \d+: {driver}$", report, re.M)
    assert not re.search(rf"^ +{other.pid} ", report, re.M)
    assert re.search(rf"{driver}: [1-9]\d* sites of the driver API", report)
    assert "no runtime" in report
    assert machine.files() == []
    user.call(FREE, 1)


def test_the_sites_are_where_the_symbols_are(machine, driver):
    machine.puppet(f"open {driver}")
    report = machine.run("doctor", "-v").stdout.rpartition(f"{driver}: ")[2]
    listing = subprocess.run(["objdump", "-dF", driver], capture_output=True, text=True, check=True)
    offsets = dict(re.findall(r"<(\w+)> \(File Offset: (0x\w+)\):", listing.stdout))

    sites = re.findall(r"^ +(0x\w+) +(\w+)\+(\d+)$", report, re.M)
    assert {FREE, "cuLaunchKernel"} <= {symbol for _, symbol, _ in sites}
    for offset, symbol, skipped in sites:
        assert int(offset, 16) == int(offsets[symbol], 16) + int(skipped)


def test_it_names_the_hosts_driver_and_says_when_no_one_uses_it(machine, driver):
    report = machine.run("doctor", env=environment(LD_LIBRARY_PATH=driver.parent)).stdout
    assert re.search(rf"ok +{driver}", report)
    assert re.search(r"none .*-a", report)


def test_it_gives_the_pid_inside_a_container(machine, driver):
    machine.puppet(f"open {driver}", wrapper=["unshare", "--pid", "--fork"])
    assert "pid 1 in " in machine.run("doctor").stdout


def test_without_root_it_says_to_use_sudo(machine, driver, stage):
    machine.puppet(f"open {driver}")
    run = machine.run("doctor", status=1, binary=stage.product(), wrapper=AS_NOBODY)
    run.assert_says("root", "sudo")
    assert re.search(r"could not be examined.*sudo", run.stdout)


def test_without_btf_it_names_the_kernel_option_and_goes_on(machine, driver):
    machine.puppet(f"open {driver}")
    machine.shell("mount -t tmpfs none /sys/kernel/btf")
    run = machine.run("doctor", status=1)
    run.assert_says("BTF", "CONFIG_DEBUG_INFO_BTF")
    assert str(driver) in run.stdout
