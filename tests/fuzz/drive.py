"""Runs the fuzzers, and keeps each one's corpus, findings and totals in a folder of its own."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import SEEDS

# The largest allocation is limited in harness.c.
FLAGS = ["-max_len=4096", "-timeout=60", "-malloc_limit_mb=4096", "-print_final_stats=1"]


def fuzz(program: Path, folder: Path, limits: list[str], seeds: list[bytes]) -> bool:
    """Whether it found nothing."""
    for part in ("corpus", "findings"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"corpus/seed-{number}").write_bytes(seed)

    command = [str(program), *FLAGS, *limits, f"-artifact_prefix={folder}/findings/", f"{folder}/corpus"]
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=in_memory) as scratch, (folder / "log").open("w") as log:
        process = subprocess.Popen(command, stderr=log, env={**os.environ, "TMPDIR": scratch})
        _, process.returncode, usage = os.wait4(process.pid, 0)
    output = (folder / "log").read_text(errors="replace")

    path = folder / "totals.json"
    totals = json.loads(path.read_text()) if path.exists() else {"seconds": 0, "executions": 0}
    totals["seconds"] += usage.ru_utime + usage.ru_stime
    totals["executions"] += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", output)))
    path.write_text(json.dumps(totals))
    if process.returncode:
        print(f"{folder}/log ends:", *output.splitlines()[-60:], sep="\n", flush=True)
    return process.returncode == 0


def report(folder: Path) -> None:
    if (folder / "totals.json").exists():
        totals = json.loads((folder / "totals.json").read_text())
        findings = sum(not path.name.startswith("slow-") for path in (folder / "findings").iterdir())
        figures = f"{totals['seconds']:7.0f} s of CPU {totals['executions']:12,} executions"
        print(f"{folder.name:13}{figures} {findings:3} findings")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder that holds fuzz_NAME")
    parser.add_argument("names", nargs="*", default=list(SEEDS), help="the fuzzers to run (all)")
    parser.add_argument(
        "--keep", type=Path, required=True, help="where to go on from, and to keep what is found"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    limit = parser.add_mutually_exclusive_group(required=True)
    limit.add_argument("--seconds", type=int, help="for each fuzzer; 0 only prints the totals")
    limit.add_argument("--runs", type=int, help="inputs for each fuzzer, with a fixed random seed")
    args = parser.parse_intermixed_args()
    limits = [f"-runs={args.runs}", "-seed=1"] if args.runs else [f"-max_total_time={args.seconds}"]

    def run(name: str) -> bool:
        return fuzz(args.programs / f"fuzz_{name}", args.keep / name, limits, list(SEEDS[name]()))

    with ThreadPoolExecutor(args.jobs) as pool:
        passed = list(pool.map(run, args.names if args.runs or args.seconds else []))
    for name in args.names:
        report(args.keep / name)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
