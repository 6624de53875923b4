"""Fills one cache folder from a whole Ray cluster.

    python warm_with_ray.py /shared/data /shared/cache --parts 64 -- --spec /shared/spec.yaml --cache-size 2T

Every node needs the feedfs command, and must see the data and the cache at the same paths. Flags after `--`
go to `feedfs warm`. A task that is tried again goes on from where the last try stopped.
"""

import argparse
import json
import subprocess
import sys

import ray


def warm(source: str, cache: str, part: str, threads: int, flags: list[str]) -> dict[str, int]:
    command = ["feedfs", "warm", source, "--cache-dir", cache, "--part", part, "--threads", str(threads)]
    result = subprocess.run([*command, "--json", *flags], capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(f"part {part}: {result.stderr.strip()}")
    report = json.loads(result.stdout)
    return {key: report[key] for key in ("records", "cached", "decoded")}


def main() -> None:
    parser = argparse.ArgumentParser(description="Fills one feedfs cache folder from a whole Ray cluster.")
    parser.add_argument("source")
    parser.add_argument("cache")
    parser.add_argument("--parts", type=int, default=8, help="tasks to split the work into")
    parser.add_argument("--threads", type=int, default=1, help="cores for each task")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args, flags = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]

    ray.init(include_dashboard=False)  # joins the cluster that RAY_ADDRESS names, or starts a local one
    task = ray.remote(warm).options(num_cpus=args.threads)
    parts = [f"{index}/{args.parts}" for index in range(args.parts)]
    reports = ray.get([task.remote(args.source, args.cache, part, args.threads, flags) for part in parts])
    records, cached, decoded = (
        sum(report[key] for report in reports) for key in ("records", "cached", "decoded")
    )
    print(f"{cached} of {records} records are cached; {decoded} were decoded now")


if __name__ == "__main__":
    main()
