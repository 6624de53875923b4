"""Hosts with their own floating-point mode, an old kernel, or a daemon in another PID namespace."""

import contextlib
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import feedfs
from support.batch import read_batch
from support.cli import PROGRAM, Cli, stats
from support.client import SPEC, eventually, is_intact, write_blobs
from support.host import LIBRARY, odd_host
from support.tfrecord import write_examples

FIRST = "all/epoch-0/00000000.safetensors"
F_SEAL_FUTURE_WRITE = 0x10
FLOAT_SPEC = """
version: 1
tensors:
  tiny: {steps: [scale: 1e30]}
  nonzero: {from: tiny, dtype: bool}
  rounded: {steps: [scale: 0.7, add: 1e-40]}
  half: {from: rounded, dtype: float16}
  overflowing: {from: rounded, steps: [scale: 3e38]}
"""
FROM_SOURCE = f"""
import ctypes, sys, numpy, feedfs
ctypes.CDLL({str(LIBRARY)!r})
with feedfs.Loader.from_source(sys.argv[1]) as loader:
    batches = list(loader)
    print(loader.info["fingerprint"], [(name, values.tobytes()) for name, values in batches[0].items()])
"""


@pytest.fixture
def floats(source: Path) -> Path:
    write_examples(source / "a.tfrecord", ({"tiny": 1e-40 * n, "rounded": n / 7} for n in range(20)))
    (source / "feedfs.yaml").write_text(FLOAT_SPEC)
    return source


def test_a_preloaded_mode_changes_no_byte(cli: Cli, floats: Path) -> None:
    right = cli.export(floats, None, "--no-cache") / FIRST
    assert read_batch(right)["nonzero"][1:].all()
    assert np.isinf(read_batch(right)["overflowing"][-1])
    assert (cli.mount(floats, env=odd_host(floats="1")) / FIRST).read_bytes() == right.read_bytes()


def test_a_trainers_mode_reaches_neither_its_batches_nor_the_cache(cli: Cli, floats: Path) -> None:
    def from_source(**env: str) -> bytes:
        return subprocess.check_output([sys.executable, "-c", FROM_SOURCE, floats], env=os.environ | env)

    right = from_source(XDG_CACHE_HOME=str(cli.scratch / "other-cache"))
    assert from_source(ODD_FLOATS="1") == right
    assert from_source() == right


def slot_files(root: Path) -> list[Path]:
    daemon = int(os.getxattr(root, "user.feedfs.daemon").split()[0])
    found = []
    for path in Path(f"/proc/{daemon}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found += [path] if "feedfs-batch" in os.readlink(path) else []
    return found


@pytest.mark.parametrize(
    ("host", "is_sealed"),
    [
        ({"kernel": "3.17.0"}, False),
        ({"kernel": "4.18.0-553.el8_10.x86_64"}, False),
        ({"kernel": "5.4.0-216-generic"}, False),
        ({"kernel": "5.10.0"}, True),
        ({"seals": "1"}, False),
    ],
)
def test_old_kernels_give_the_same_batches(
    cli: Cli, source: Path, host: dict[str, str], is_sealed: bool
) -> None:
    root = cli.mount(write_blobs(source, 200), SPEC, env=odd_host(**host))
    with feedfs.Loader(root / "all") as loader:
        held = list(loader)
        held[0]["blob"][:] = 0
        assert all(map(is_intact, [*loader, *held[1:], feedfs.load(root / FIRST)]))

    seals = set()
    with (root / FIRST).open("rb"):
        for path in slot_files(root):
            with contextlib.suppress(FileNotFoundError), path.open("rb") as slot:
                if found := fcntl.fcntl(slot, fcntl.F_GET_SEALS):  # else it is still being made
                    seals.add(
                        (bool(found & F_SEAL_FUTURE_WRITE), bool(os.fstat(slot.fileno()).st_mode & 0o222))
                    )
    assert seals == {(is_sealed, is_sealed)}


def test_readers_outside_the_daemons_pid_namespace_get_prefetch(source: Path, tmp_path: Path) -> None:
    if subprocess.run(["unshare", "--pid", "--fork", "true"], capture_output=True, check=False).returncode:
        pytest.skip("this user may not make a PID namespace")
    write_examples(source / "a.tfrecord", ({"id": n} for n in range(200)))
    (root := tmp_path / "mnt").mkdir()
    command: list[str | Path] = [PROGRAM, "mount", "-f", source, root, "--batch-size=1"]
    # LeakSanitizer cannot find its threads in another namespace's /proc.
    env = os.environ | {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0"}
    with subprocess.Popen(["unshare", "--pid", "--fork", "--kill-child", *command], env=env) as daemon:
        try:
            assert eventually(root.is_mount)
            for step in range(10):
                for first in (100, 0):
                    (root / f"all/epoch-0/{first + 3 * step:08}.safetensors").read_bytes()
            assert eventually(lambda: stats(root)["batches_built"] >= 2 * (10 + 2))  # two ahead of each
        finally:
            subprocess.run(["umount", "--lazy", root], check=False)
    assert daemon.returncode == 0
