"""`check` finds exactly the damaged records, and `on_error: skip` serves exactly the others."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import yaml
from PIL import Image

from support.batch import batch_files, epoch_rows, read_batch
from support.cli import Cli
from support.tfrecord import example, frame, write_examples

SHARDS, RECORDS = 3, 2000
DAMAGE = {0: "kind", 1500: "payload", 2000: "checksum", 3333: "count", 4100: "garbage", 5999: "picture"}
SPEC = {"tensors": {"id": {}, "x": {"shape": [2]}, "image": {"steps": ["decode_image"]}}}


def write_damaged(source: Path, damage: dict[int, str]) -> list[tuple[str, int, int]]:
    """Returns the shard, number and offset of each damaged record."""
    file = io.BytesIO()
    Image.fromarray(np.arange(192, dtype=np.uint8).reshape(8, 8, 3)).save(file, "JPEG")
    jpeg = file.getvalue()
    changes: dict[str, Any] = {
        "kind": {"x": [1, 2]},
        "count": {"x": [1.0] * 3},
        "picture": {"image": jpeg[:-9]},
    }
    places = []
    for shard in range(SHARDS):
        data = bytearray()
        for number in range(RECORDS):
            i = shard * RECORDS + number
            fault = damage.get(i, "")
            payload = example({"id": i, "x": [0.5, 1.5], "image": jpeg} | changes.get(fault, {}))
            record = bytearray(frame([b"\xff" * 9 if fault == "garbage" else payload]))
            if fault in ("payload", "checksum"):
                record[20 if fault == "payload" else -1] ^= 1
            if fault:
                places.append((f"train-{shard}", number, len(data)))
            data += record
        (source / f"train-{shard}").write_bytes(data)
    return places


def check(cli: Cli, source: Path, spec: Any) -> list[dict[str, Any]]:
    report = json.loads(cli.run("check", source, *cli.spec_flags(spec), "--json", status=1).stdout)
    return list(report["bad"])


def places_of(findings: list[dict[str, Any]]) -> list[tuple[str, int, int]]:
    return [(finding["shard"], finding["record"], finding["offset"]) for finding in findings]


def test_one_record_in_a_thousand(cli: Cli, source: Path) -> None:
    places = write_damaged(source, DAMAGE)
    assert places_of(check(cli, source, SPEC)) == places
    lines = cli.run("check", source, *cli.spec_flags(SPEC), status=1).stdout.splitlines()
    for line, (shard, record, offset) in zip(lines, places, strict=True):
        assert line.startswith(f"{shard}: record {record} at byte {offset}: ")

    good = [i for i in range(SHARDS * RECORDS) if i not in DAMAGE]
    skipping = SPEC | {"on_error": "skip", "shuffle": True}
    view = cli.mount(source, skipping) / "all"
    info = json.loads((view / "info.json").read_text())
    assert (info["records"], info["skipped"], info["batches"]) == (
        len(good),
        6,
        len(batch_files(view / "epoch-0")),
    )
    order = epoch_rows(view / "epoch-0", "id")
    assert sorted(order) == good
    again = cli.export(source, skipping, "--threads", 3, "--cache-dir", cli.scratch / "cold")
    assert epoch_rows(again / "all/epoch-0", "id") == order
    assert "max_skipped" in cli.refusal(source, skipping | {"max_skipped": 0.0005})


def test_damage_does_not_change_the_inferred_spec(cli: Cli, source: Path) -> None:
    write_damaged(source, {})
    clean = cli.run("infer", source).stdout
    assert cli.run("check", source).stdout == "6000 records in 3 shards, none bad\n"
    assert json.loads(cli.run("check", source, "--json").stdout) == {"bad": [], "records": 6000, "shards": 3}

    places = write_damaged(source, {i: fault for i, fault in DAMAGE.items() if fault != "count"})
    damaged = cli.run("infer", source)
    assert yaml.safe_load(damaged.stdout) == yaml.safe_load(clean)
    assert "feedfs check" in damaged.stderr
    assert places_of(check(cli, source, None)) == places

    failed = 0
    for path in batch_files(cli.mount(source) / "train/epoch-0"):
        try:
            read_batch(path)
        except OSError:
            failed += 1
    assert 1 <= failed <= len(places)


def test_a_rare_count_is_served_with_a_warning(cli: Cli, source: Path) -> None:
    write_examples(source / "a", ({"x": [1] * (3 if i == 150 else 2)} for i in range(200)))
    assert "`shape: [2]` makes those records bad" in cli.run("check", source).stderr


@pytest.mark.parametrize("fault", ["length", "cut", "cut in the first record"])
def test_broken_framing_loses_only_the_rest_of_its_shard(cli: Cli, source: Path, fault: str) -> None:
    for shard in range(3):
        write_examples(source / f"part-{shard}", ({"id": 1000 + shard * 100 + i} for i in range(100)))
    data = bytearray((source / "part-1").read_bytes())
    kept = 0 if "first" in fault else 97
    offset = len(data) // 100 * kept
    if fault == "length":
        data[offset] ^= 1
    (source / "part-1").write_bytes(data if fault == "length" else data[: offset + 15])

    (finding,) = check(cli, source, None)
    assert places_of([finding]) == [("part-1", kept, offset)]
    assert finding["ends_shard"]
    assert "part-1" in cli.refusal(source)
    spec = {"tensors": {"id": {}}, "on_error": "skip", "max_skipped": 0.5}
    result = cli.run("export", source, cli.scratch / "out", *cli.spec_flags(spec))
    assert "part-1" in result.stderr
    assert epoch_rows(cli.scratch / "out/all/epoch-0", "id") == [
        *range(1000, 1100 + kept),
        *range(1200, 1300),
    ]
