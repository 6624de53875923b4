"""Runs the feedfs command for a test, and takes down what the test mounted."""

import itertools
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from support import CHECKOUT

PROGRAM = Path(shutil.which(name := os.environ.get("FEEDFS", f"{CHECKOUT}/build/feedfs")) or name).absolute()

# A mapping (`version` is filled in), YAML text, a file, or None for no --spec.
Spec = Mapping[str, Any] | str | Path | None
Env = Mapping[str, str] | None
Result = subprocess.CompletedProcess[str]


def mounts_under(folder: Path) -> list[Path]:
    """Dead mounts too, innermost first."""
    points = (line.split(b" ")[1] for line in Path("/proc/self/mounts").read_bytes().splitlines())
    paths = (Path(os.fsdecode(point.decode("unicode_escape").encode("latin-1"))) for point in points)
    return sorted((path for path in paths if path.is_relative_to(folder)), reverse=True)


def stats(root: Path) -> dict[str, Any]:
    """A mount's counters."""
    counters: dict[str, Any] = json.loads((root / "stats.json").read_text())
    return counters


def late_threads(mode: str) -> Env:
    """The environment in which threads are held up; late_threads.c lists the modes. "" holds up none."""
    preload = f"{os.environ.get('LD_PRELOAD', '')} {PROGRAM.parent / 'tests/support/late_threads.so'}"
    return {"LD_PRELOAD": preload, "LATE_THREADS": mode} if mode else None


class Cli:
    """Everything it makes lies under `scratch`; `cache` is the default cache folder of its commands."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.cache = scratch / "xdg-cache/feedfs"
        self._numbers = itertools.count()

    def _fresh(self, stem: str, suffix: str = "") -> Path:
        return self.scratch / f"{stem}-{next(self._numbers)}{suffix}"

    def run(self, *args: object, status: int | None = 0, stdin: str | bytes = b"", env: Env = None) -> Result:
        """Fails the test unless the exit status is `status`; None accepts any. `env` adds variables."""
        command = [str(PROGRAM), *map(str, args)]
        # Files, since a daemon that kept a pipe open would hang the test.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            code = subprocess.run(
                command,
                input=stdin.encode() if isinstance(stdin, str) else stdin,
                stdout=out,
                stderr=err,
                env={**os.environ, "XDG_CACHE_HOME": str(self.cache.parent), **(env or {})},
                timeout=120,
                check=False,
            ).returncode
            out.seek(0)
            err.seek(0)
            result = subprocess.CompletedProcess(command, code, out.read().decode(), err.read().decode())
        assert status in (None, code), f"{' '.join(command)}: exit status {code}\n{result.stderr}"
        return result

    def spec_flags(self, spec: Spec) -> list[str]:
        """`--spec FILE`, writing the file into `scratch` if need be."""
        if spec is None:
            return []
        if isinstance(spec, Path):
            return ["--spec", str(spec)]
        path = self._fresh("spec", ".yaml")
        text = spec if isinstance(spec, str) else json.dumps({"version": 1, **spec}, ensure_ascii=False)
        path.write_text(text)
        return ["--spec", str(path)]

    def mount(self, source: Path | str, spec: Spec = None, *flags: object, env: Env = None) -> Path:
        """Returns the mount point."""
        root = self._fresh("mnt")
        root.mkdir()
        self.run("mount", source, root, *self.spec_flags(spec), *flags, env=env)
        return root

    def unmount(self, root: Path) -> None:
        self.run("unmount", root)

    def export(self, source: Path | str, spec: Spec = None, *flags: object, env: Env = None) -> Path:
        """Returns the folder that holds VIEW/epoch-0/."""
        root = self._fresh("export")
        self.run("export", source, root, *self.spec_flags(spec), *flags, env=env)
        return root

    def refusal(self, source: Path | str, spec: Spec = None, *flags: object, status: int = 1) -> str:
        """The message of an `export` that must fail: `status` is 1 for bad data, 2 for a wrong spec."""
        args = [source, self._fresh("export"), *self.spec_flags(spec), *flags]
        return self.run("export", *args, status=status).stderr

    def close(self) -> None:
        for root in mounts_under(self.scratch):
            if self.run("unmount", root, status=None).returncode:
                subprocess.run(["fusermount3", "-uz", root], check=True)
