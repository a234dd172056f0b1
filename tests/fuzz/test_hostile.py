"""Small captures that are made to cost much: each is read or refused within little time and memory.

The time is CPU time, which a busy machine does not stretch. HOSTILE_BYTES sets the files' size.
"""

import os
import resource
import struct
import subprocess
import zlib

import pytest

from harness import BINARY, BUILD

FORGER = BUILD / "fuzz/hostile_capture"
SHAPES = subprocess.check_output([FORGER], text=True).split()
BYTES = os.environ.get("HOSTILE_BYTES", "280000")
MEMORY = 1 << 30
CPU_S = 5

FILE_HEADER = b"\x89BGT\r\n\x1a\n" + struct.pack("<II", 1, 0)
BLOCK = 128 << 10


def cap():
    """A sanitizer's time and shadow memory are not the product's."""
    if os.environ.get("SANITIZE") == "1":
        return
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))


def run_capped(*arguments):
    """The product's exit status and messages. Being stopped by either cap fails the test."""
    done = subprocess.run(
        [BINARY, *arguments],
        preexec_fn=cap,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )
    assert done.returncode == 0 or (done.returncode == 1 and "damaged" in done.stderr), done
    return done


def zeroes(blocks):
    """A zstd frame that does not state its size: four bytes for each block of zeroes."""
    headers = (BLOCK << 3 | 2 | (n == blocks - 1) for n in range(blocks))
    return b"\x28\xb5\x2f\xfd\x00\x88" + b"".join(struct.pack("<I", each) for each in headers)


def chunk(stored, raw_size):
    starts_segment = 1
    header = b"CHNK" + struct.pack(
        "<5I2qI", starts_segment, len(stored), raw_size, 0, 0, 0, 0, zlib.crc32(stored)
    )
    return header + struct.pack("<I", zlib.crc32(header)) + stored


@pytest.mark.parametrize(
    ("blocks", "raw_size", "cause"),
    [
        (32767, 32767 * BLOCK, "out of range"),
        (32, 32 * BLOCK, "out of range"),
        (200_000, BLOCK, "cannot be decompressed"),
    ],
    ids=["one huge chunk", "a chunk that expands too much", "a chunk that understates its size"],
)
def test_a_decompression_bomb_is_refused(tmp_path, blocks, raw_size, cause):
    capture = tmp_path / "bomb.bgt"
    capture.write_bytes(FILE_HEADER + chunk(zeroes(blocks), raw_size))
    assert cause in run_capped("report", capture).stderr
    assert cause in run_capped("export", capture, "-o", tmp_path / "bomb.json").stderr
    assert list(tmp_path.iterdir()) == [capture]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_capture_made_to_be_costly_is_read_or_refused(tmp_path, shape):
    capture = tmp_path / "hostile.bgt"
    with capture.open("wb") as file:
        subprocess.run([FORGER, shape, BYTES], stdout=file, check=True)
    assert capture.stat().st_size > int(BYTES) // 5
    done = run_capped("report", capture)
    assert done.returncode == 0 or "than a tracer writes" in done.stderr
