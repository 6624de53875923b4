"""Measures the most memory that a command or a mount had resident."""

import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.cli import PROGRAM, Cli, Spec

MIB = 1 << 20
CONSTANT = 16 * MIB
SANITIZED = re.search(rb"__[at]san_init", PROGRAM.read_bytes()) is not None

# A child's peak starts at its parent's, so the parent has to be small.
_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss * 1024)
"""


def assert_bounded(peak: int, memory: int) -> None:
    """The promise of docs/memory.md. A sanitizer has memory of its own."""
    print(f"peak {peak / MIB:.0f} MiB with --memory {memory // MIB}M")
    assert SANITIZED or peak <= memory * 1.25 + CONSTANT


def named_minimum(message: str) -> int:
    found = re.search(r"the minimum is --memory (\d+)M", message)
    assert found, message
    return int(found[1]) * MIB


def run_bounded(memory: int, *args: object, status: int = 0) -> str:
    """Runs the command within `memory`, and returns its messages."""
    command = [sys.executable, "-IS", "-c", _LAUNCHER, PROGRAM, *args, "--memory", memory]
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=120, check=True)
    code, peak = map(int, result.stdout.split()[-2:])
    assert code == status, result.stderr
    assert_bounded(peak, memory)
    return result.stderr


@contextmanager
def bounded_mount(cli: Cli, source: Path, spec: Spec, memory: int, *flags: object) -> Iterator[Path]:
    """A mount that must have stayed within `memory` when the block ends."""
    root = cli.scratch / f"bounded-{memory}"
    root.mkdir()
    command = [PROGRAM, "mount", "-f", source, root, *cli.spec_flags(spec), "--memory", memory, *flags]
    with subprocess.Popen([*map(str, command)]) as daemon:
        try:
            while not root.is_mount():
                assert daemon.poll() is None
                time.sleep(0.01)
            yield root
            status = Path(f"/proc/{daemon.pid}/status").read_text()
            assert_bounded(int(status.split("VmHWM:")[1].split()[0]) * 1024, memory)
        finally:
            daemon.terminate()
