"""feedfs stats, and its verdicts on real jobs."""

import json
import re
import subprocess
import time
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image

from support.batch import batch_files
from support.cli import PROGRAM, Cli, late_threads
from support.slow import slow_source
from support.tfrecord import write_examples

SPEC = {"batch_size": 10, "shuffle": True, "tensors": {"id": {}}}


def report(cli: Cli, root: Path) -> Any:
    return json.loads(cli.run("stats", root, "--json").stdout)


def read_all(root: Path, pause: float = 0) -> None:
    for path in batch_files(root / "all/epoch-0"):
        path.read_bytes()
        time.sleep(pause)


def write_ids(folder: Path, count: int, filler: int = 0) -> Path:
    write_examples(folder / "a.tfrecord", ({"id": n, "filler": bytes(filler)} for n in range(count)))
    return folder


def test_a_slow_reader(cli: Cli, source: Path) -> None:
    root = cli.mount(write_ids(source, 100), SPEC)
    assert report(cli, root)["verdict"]["bound"] == "idle"
    read_all(root, pause=0.15)
    found = report(cli, root)
    assert (found["verdict"]["bound"], found["verdict"]["advice"]) == ("reader", None)
    assert found["records_per_second"] == pytest.approx(100 / found["active_seconds"])
    assert cli.run("stats", root).stdout.splitlines()[-1].startswith("reader-bound")


def test_a_decode_bound_job(cli: Cli, source: Path) -> None:
    noise = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
    Image.fromarray(noise).save(jpeg := BytesIO(), "JPEG", quality=90, progressive=True)
    write_examples(source / "a.tfrecord", [{"image": jpeg.getvalue()}] * 80)
    steps = [{"decode_image": {"channels": 3}}, {"center_crop": {"size": [8, 8]}}]
    root = cli.mount(source, {**SPEC, "tensors": {"image": {"steps": steps}}}, "--no-cache", "--threads", 1)
    read_all(root)
    *_, verdict, advice = cli.run("stats", root).stdout.splitlines()
    assert re.fullmatch(r"input-bound: \d+% in JPEG decoding", verdict)
    assert "--no-cache" in advice
    assert report(cli, root)["stage_shares"]["decode"] > 0.5


@pytest.mark.parametrize("late", ["", "starts"])
def test_a_slow_source(cli: Cli, source: Path, tmp_path: Path, late: str) -> None:
    """With late starts, most of the time goes to starting the threads that read ahead."""
    with slow_source(write_ids(source, 200, 20000), tmp_path / "slow", delay_ms=5, direct=True) as slow:
        root = cli.mount(slow.path, SPEC, "--threads", 2, env=late_threads(late))
        slow.forget()
        read_all(root)
        verdict = report(cli, root)["verdict"]
        cli.unmount(root)
    assert (verdict["bound"], verdict["stage"]) == ("input", "read")
    assert "window" in verdict["advice"]


@pytest.mark.parametrize(
    ("counters", "stage", "advice"),
    [
        ({"stage_seconds": {"parse": 0.1}}, "prefetch", "in order"),
        ({"stage_seconds": {"parse": 1}, "stalled_seconds": 0, "copy_seconds": 6}, "deliver", "Loader"),
        ({"stage_seconds": {"parse": 1}, "copy_ahead_seconds": 6}, "deliver", "Loader"),
        (
            {"stage_seconds": {"decode": 9}, "cache": {"enabled": True, "disk_full": True}},
            "decode",
            "--cache-size",
        ),
        ({"stage_seconds": {"decode": 9}, "cache": {"enabled": True}}, "decode", "feedfs warm"),
        ({"stage_seconds": {"decode": 4, "transform": 5}}, "transform", "--threads"),
    ],
)
def test_advice_for_saved_counters(cli: Cli, source: Path, counters: Any, stage: str, advice: str) -> None:
    usual = {"threads": 16, "active_seconds": 10, "stalled_seconds": 8, "batches_served": 5}
    (source / "stats.json").write_text(json.dumps(usual | counters))
    verdict = report(cli, source)["verdict"]
    assert verdict["stage"] == stage
    assert advice in verdict["advice"]


def test_steps_longer_than_a_pause_are_a_slow_reader(cli: Cli, source: Path) -> None:
    waits = {"active_seconds": 0.5, "stalled_seconds": 0.5, "stage_seconds": {"decode": 9}, "threads": 2}
    pace = {"uptime_seconds": 80, "pauses": 9, "batches_served": 10, "records_served": 160}
    (source / "stats.json").write_text(json.dumps(waits | pace))
    found = report(cli, source)
    assert (found["verdict"]["bound"], found["records_per_second"]) == ("reader", 2)


def test_watch_looks_at_the_present_and_ends_with_the_mount(cli: Cli, source: Path) -> None:
    root = cli.mount(write_ids(source, 100), SPEC)
    read_all(root)
    with subprocess.Popen([PROGRAM, "stats", root, "--watch", "--json"], stdout=subprocess.PIPE) as watch:
        assert watch.stdout
        first, second = (json.loads(watch.stdout.readline()) for _ in range(2))
        cli.unmount(root)
        assert watch.wait(20) == 0
    assert first["batches_served"] == second["batches_served"] == 10
    assert first["verdict"]["bound"] != second["verdict"]["bound"] == "idle"
    assert "not the top of a feedfs mount" in cli.run("stats", root, status=1).stderr
