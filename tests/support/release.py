"""What a build gives for a release's fixtures, in a form that can be compared with what the release gave.

    PYTHONPATH=tests:BUILD/python FEEDFS=BUILD/feedfs python -m support.release FOLDER

writes that build's answers and cache into FOLDER, beside its `specs/`. It is run once, for a release.
"""

import hashlib
import inspect
import json
import re
import shutil
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path
from typing import Any

import feedfs
from support.cli import PROGRAM, Cli
from support.media import encode, noise, wav
from support.tfrecord import int64_list, write_examples

EPOCH = 2


def interface(cli: Cli) -> list[str]:
    """Commands with their flags, the library's symbols, and Python's names with their parameters."""
    names = set()
    for command in re.findall(r"^  (?!feedfs)([a-z]+) ", cli.run("--help").stdout, re.MULTILINE):
        names |= {f"{command} {flag}" for flag in re.findall(r"--[a-z-]+", cli.run(command, "--help").stdout)}
    symbols = subprocess.check_output(
        ["nm", "-D", "--defined-only", PROGRAM.with_name("libfeedfs.so")], text=True
    )
    names |= set(re.findall(r"feedfs_\w+", symbols))
    members = {
        f"Loader.{name}": member for name, member in inspect.getmembers(feedfs.Loader) if name[0] != "_"
    }
    for name, member in ({name: getattr(feedfs, name) for name in feedfs.__all__} | members).items():
        names.add(name)
        if inspect.isroutine(member) or member is feedfs.Loader:
            names |= {f"{name}({parameter})" for parameter in inspect.signature(member).parameters}
    return sorted(names)


def exported(cli: Cli, folder: Path, spec: Path, cache: Path) -> dict[str, dict[str, str]]:
    """Each view's fingerprint, and a digest of its batch files."""
    root, views = cli.export(folder / "source", spec, "--epoch", EPOCH, "--cache-dir", cache), {}
    for info in sorted(root.glob("*/info.json")):
        files = b"".join(path.read_bytes() for path in sorted(info.parent.rglob("*.safetensors")))
        fingerprint = json.loads(info.read_text())["fingerprint"]
        views[info.parent.name] = {"fingerprint": fingerprint, "batches": hashlib.sha256(files).hexdigest()}
    return views


def open_loader(folder: Path, spec: Path, view: str, cache: Path) -> feedfs.Loader:
    return feedfs.Loader.from_source(
        folder / "source", view, spec, cache_dir=cache, rank=1, world_size=2, uneven=True
    )


def digest_of_rest(loader: feedfs.Loader) -> str:
    return hashlib.sha256(
        b"".join(array.tobytes() for batch in loader for array in batch.values())
    ).hexdigest()


def _write_source(source: Path) -> None:
    rows = [
        {
            "id": i,
            "word": f"w{i % 5}",
            "real": i / 8,
            "tokens": int64_list(range(i, i + 1 + i % 6)),
            "pixels": noise(6, 6, 3, seed=i).tobytes(),
            "sound": wav(noise(8, seed=i).tobytes(), 1),
            "zipped": zlib.compress(noise(8, seed=i).tobytes()),
            "jpeg": encode(noise(9 + i % 4, 12, 3, seed=i), "JPEG", optimize=True),
            "png": encode(noise(8, 8 + i % 3, seed=i)),
        }
        | ({"rare": i} if i % 4 else {})
        for i in range(27)
    ]
    write_examples(source / "train-0.tfrecord", rows[:20])
    write_examples(source / "train-1.tfrecord.gz", rows[20:], "gzip")


def _record(cli: Cli, folder: Path) -> None:
    _write_source(folder / "source")
    (folder / "specs/inferred.yaml").write_text(cli.run("infer", folder / "source").stdout)
    answers: dict[str, Any] = {"interface": interface(cli), "specs": {}, "states": {}}
    for spec in sorted(folder.glob("specs/*.yaml")):
        cli.run("warm", folder / "source", "--spec", spec, "--cache-dir", folder / "cache")
        views = answers["specs"][spec.stem] = exported(cli, folder, spec, folder / "cache")
        with open_loader(folder, spec, min(views), folder / "cache") as loader:
            loader.set_epoch(EPOCH)
            loader.load_state_dict(state := loader.state_dict(steps=1))
            answers["states"][spec.stem] = {
                "view": min(views),
                "state": state,
                "rest": digest_of_rest(loader),
            }
    (folder / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
    shutil.rmtree(folder / "cache/v1/users", ignore_errors=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _record(Cli(Path(scratch)), Path(sys.argv[1]))
