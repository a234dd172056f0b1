"""amdgpu, DRM fdinfo and sleeping GPUs, on a /sys and /proc that a mount namespace makes up."""

import re
import struct

import pytest

from counters import GPU_0, MIB, Nvml, await_reads, messages, replace, steady, total, tracks
from machine import FREE, stop

pytest_plugins = ["machine"]

# The fields of gpu_metrics after its header, as far as we read, from kgd_pp_interface.h. The
# natural alignment of struct's native mode is C's.
DISCRETE = "edge hotspot memory _ _ _ busy memory_busy _ power"
CLOCKS = "_*7 clock _ memory_clock _*4 _:I _ _ _ _ _:I _:I _*4"
INSTINCT = "hotspot memory _ power busy memory_busy"
XGMI = "_:Q*16 _:Q clock _*7 _*12 memory_clock"
APU_POWER = "_ _ _ milliwatts _*8 _*6 clock _ memory_clock _*3 _*10 _:I _"
LAYOUTS = {
    "1.0": f"_:Q {DISCRETE} _:I {CLOCKS}",
    "1.1": f"{DISCRETE} _:Q _:Q {CLOCKS}",
    "1.3": f"{DISCRETE} _:Q _:Q {CLOCKS} _:Q _*4 throttle:Q",
    "1.4": f"{INSTINCT} _*4 _:Q*2 _:I*2 _*4 _:I*2 _:Q*5 {XGMI}",
    "1.5": f"{INSTINCT} _*4 _*32 _:Q*2 _:I*2 _*4 _:I*2 _:Q*5 _:I*2 {XGMI}",
    "2.0": f"_:Q centidegrees _*11 busy _ {APU_POWER}",
    "2.2": f"centidegrees _*11 busy _ _:Q {APU_POWER} _*3 throttle:Q",
    "2.4": f"centidegrees _*11 centibusy _ _:Q {APU_POWER} _*3 throttle:Q",
    "3.0": "centidegrees _*18 busy _*29 _:Q _:I _ _:I milliwatts:I _:I*2 _*19 clock _*5 "
    "memory_clock",
}
HOT_SPOT_BIT = 1 << 36
# Each field's content, and the counters that it must give.
FIELDS = {
    "_": (7, {}),
    "busy": (64, {"gpu.utilisation": 64}),
    "centibusy": (6450, {"gpu.utilisation": 64.5}),
    "memory_busy": (12, {"gpu.memory_utilisation": 12}),
    "power": (250, {"gpu.power": 250}),
    "milliwatts": (6250, {"gpu.power": 6.25}),
    "clock": (2100, {"gpu.clock": 2100}),
    "memory_clock": (1200, {"gpu.memory_clock": 1200}),
    "edge": (51, {"gpu.temperature": 51}),
    "centidegrees": (8175, {"gpu.temperature": 81.75}),
    "hotspot": (66, {"gpu.temperature_hotspot": 66}),
    "memory": (58, {"gpu.memory_temperature": 58}),
    "throttle": (
        1 << 57 | HOT_SPOT_BIT | 1,
        {"gpu.throttle.power": 100, "gpu.throttle.thermal": 0, "gpu.throttle.hardware": 0},
    ),
}
TEXT_FILES = {
    "gpu_busy_percent": 4,
    "mem_info_vram_used": 3 * MIB,
    "hwmon/hwmon7/power1_input": 41_500_000,
    "hwmon/hwmon7/freq1_input": 500_000_000,
}
FROM_TEXT = {"gpu.utilisation": 4, "gpu.memory": 3 * MIB, "gpu.power": 41.5, "gpu.clock": 500}


def metrics(revision, layout=None, **changes):
    """The file, and the counters that it holds."""
    codes, values, expected = "HBB", [], {}
    for word in (layout or LAYOUTS[revision]).split():
        name, code, count = re.fullmatch(r"(\w+)(?::(\w))?(?:\*(\d+))?", word).groups()
        codes += (code or "H") * int(count or 1)
        values += [changes.get(name, FIELDS[name][0])] * int(count or 1)
        expected |= FIELDS[name][1]
    header = [struct.calcsize(codes), *map(int, revision.split("."))]
    return struct.pack(codes, *header, *values), expected


class Cards:
    def __init__(self, machine):
        self._folder = machine.folder / "class/drm"
        (self._folder / "card0-DP-1").mkdir(parents=True)
        self._count = 0
        machine.shell("mount --bind class /sys/class")

    def add(self, driver, files):
        """Its label and its folder."""
        name, address = f"card{self._count}", f"0000:{self._count:02x}:00.0"
        self._count += 1
        folder = self._folder / name / "device"
        for path, content in (
            files | {"uevent": f"DRIVER={driver}\nPCI_SLOT_NAME={address}"}
        ).items():
            replace(folder / path, content)
        return f"{name} ({address})", folder


@pytest.fixture
def cards(machine):
    return Cards(machine)


def test_each_revision_of_gpu_metrics_is_read_by_its_own_layout(machine, cards):
    expected = {}
    for revision in LAYOUTS:
        content, values = metrics(revision)
        expected[cards.add("amdgpu", {"gpu_metrics": content})[0]] = values
    run = machine.attach(machine.puppet().pid, "--counters=amdgpu")
    await_reads(run, "amdgpu", 3)
    assert {label: steady(each) for label, each in tracks(stop(run)).items()} == expected


def test_each_card_is_said_to_lack_only_what_it_lacks(machine, cards):
    first, _ = cards.add("amdgpu", {"gpu_busy_percent": 4})
    other, _ = cards.add("amdgpu", {"gpu_busy_percent": 4, "mem_info_vram_used": MIB})
    cards.add("amdgpu", {"gpu_busy_percent": 4})
    nvml = Nvml(machine.folder, gpus=0)
    run = machine.attach(machine.puppet().pid, "--counters=gpu.memory,gpu.clock", env=nvml.env)
    await_reads(run, "amdgpu", 2)
    stop(run)
    assert f"no gpu.memory, gpu.clock on {first} and 1 more:" in run.stderr
    assert f"no gpu.clock on {other}:" in run.stderr


def test_a_bad_gpu_metrics_or_a_card_that_vanishes_is_said_once(machine, cards):
    def card(content, **files):
        return cards.add("amdgpu", TEXT_FILES | {"gpu_metrics": content} | files)

    unknown, _ = card(metrics("9.1", LAYOUTS["1.3"])[0])
    truncated, _ = card(metrics("1.3")[0][:40])
    unmeasured, _ = card(metrics("1.1", power=0xFFFF)[0])
    garbled, _ = card(metrics("1.1", busy=0xFFFF)[0], gpu_busy_percent="busy")
    asleep, _ = card(metrics("1.3")[0], **{"power/runtime_status": "suspended"})
    vanishing, folder = card(metrics("1.1")[0])
    run = machine.attach(machine.puppet().pid)
    await_reads(run, "amdgpu", 3)
    folder.rename(folder.with_name("gone"))
    await_reads(run, "amdgpu", 3)
    found = tracks(stop(run))

    assert steady(found[unknown]) == steady(found[truncated]) == FROM_TEXT
    assert steady(found[unmeasured]) == FROM_TEXT | {"gpu.utilisation": 64, "gpu.clock": 2100}
    assert found[garbled].keys() == FROM_TEXT.keys() - {"gpu.utilisation"}
    assert asleep not in found
    assert len(found[vanishing]["gpu.clock"]) < len(found[unknown]["gpu.clock"])
    said = {
        unknown: "revision 9.1",
        truncated: "truncated",
        garbled: "no number",
        vanishing: "gone",
    }
    for label, words in said.items():
        assert sum(label in line and words in line for line in messages(run)) == 1
    assert not any(asleep in line or unmeasured in line for line in messages(run))


def fdinfo(driver, card, client, **keys):
    head = {"driver": driver, "pdev": f"0000:{card:02x}:00.0", "client_id": client}
    return "pos:\t0\n" + "\n".join(
        f"drm-{key.replace('_', '-')}:\t{value}" for key, value in (head | keys).items()
    )


def test_drm_clients_count_once_by_capacity_and_hold_a_value_that_steps_back(
    machine, cards, driver
):
    intel, _ = cards.add("i915", {})
    other, _ = cards.add("newdriver", {})
    xe, _ = cards.add("xe", {})
    puppet = machine.puppet(f"open {driver}")
    folder = machine.folder

    def clients(render_ms, video_ms, cycles):
        first = {"engine_render": f"{render_ms}000000 ns", "engine_video": f"{video_ms}000000 ns"}
        first |= {"engine_capacity_video": 2, "resident_local0": "3 MiB", "resident_system0": 9}
        texts = [fdinfo("i915", 0, 1, **first)] * 2
        texts.append(fdinfo("i915", 0, 2, memory_local0="1024 KiB", engine_copy="bad"))
        texts.append(fdinfo("newdriver", 1, 1, engine_any=f"{render_ms}000000 ns"))
        texts.append(fdinfo("xe", 2, 1, cycles_rcs=cycles // 4, total_cycles_rcs=cycles))
        for number, text in enumerate(texts):
            replace(folder / f"fdinfo/{number}", text)
        return len(texts)

    (folder / "fd").mkdir()
    for number in range(clients(1000, 1000, 4000)):
        (folder / f"fd/{number}").symlink_to("/dev/dri/renderD128")
    run = machine.attach(puppet.pid, "--counters=drm")
    machine.shell(f"for name in fd fdinfo; do mount --bind $name /proc/{puppet.pid}/$name; done")
    puppet.call(FREE, 1)
    await_reads(run, "drm", 3)
    for step in (1010, 1040, 8000), (1005, 1040, 8000), (1030, 1040, 8000):
        clients(*step)
        await_reads(run, "drm", 2)
    await_reads(run, "drm", 2)
    found = tracks(stop(run))[puppet.pid]

    # A per cent for a second is 10 ms.
    assert 10 * total(found[f"process.engine.graphics on {intel}"]) == pytest.approx(30, rel=0.01)
    assert 10 * total(found[f"process.engine.video on {intel}"]) == pytest.approx(20, rel=0.01)
    assert 10 * total(found[f"process.gpu_utilisation on {other}"]) == pytest.approx(30, rel=0.01)
    assert max(value for _, value in found[f"process.engine.graphics on {xe}"]) == pytest.approx(
        25, rel=0.2
    )
    assert {value for _, value in found[f"process.gpu_memory on {intel}"]} == {4 * MIB}
    assert f"process.engine.copy on {intel}" not in found
    assert f"process.gpu_memory on {other}" not in found


def test_nvml_is_not_started_until_a_gpu_is_awake(machine):
    gpu = machine.folder / "devices/0000:1a:00.0"
    files = {"vendor": "0x10de", "class": "0x030200", "uevent": "DRIVER=nvidia"}
    for name, content in (files | {"power/runtime_status": "suspended"}).items():
        replace(gpu / name, content)
    machine.shell("mount -t tmpfs none /sys/bus; mkdir -p /sys/bus/pci/devices")
    machine.shell("mount --bind devices /sys/bus/pci/devices")
    nvml = Nvml(machine.folder)
    machine.run("counters", env=nvml.env).assert_says("nvml: no NVIDIA GPU is awake")
    run = machine.attach(machine.puppet().pid, env=nvml.env)
    await_reads(run, "nvml", 1)
    assert not nvml.calls()
    replace(gpu / "power/runtime_status", "active")
    nvml.await_calls("nvmlDeviceGetPowerUsage", 2)
    assert "gpu.power" in tracks(stop(run))[GPU_0]
    assert not messages(run)
