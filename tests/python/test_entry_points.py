"""How JPEGs' entry points are learned and kept. test_jpeg.c covers the pixels."""

import json
import resource
import shutil
import struct
import subprocess
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from support.cached import epoch_digest
from support.cli import PROGRAM, Cli, Env, stats
from support.host import preloading
from support.media import encode, noise
from support.tfrecord import Compression, write_examples

RECORDS = 24
CROP = [{"decode_image": {"channels": 3}}, {"random_resized_crop": {"size": [16, 16]}}]
SPEC = {"batch_size": 8, "shuffle": True, "tensors": {"x": {"steps": CROP}}}
LIBJPEG = {"FEEDFS_JPEG": "libjpeg"}


def jpeg(seed: int, **options: Any) -> bytes:
    return encode(noise(50, 150, 3, seed=seed), "JPEG", subsampling=seed % 3, **options)


@pytest.fixture
def photos(source: Path) -> Path:
    for shard in range(2):
        write_examples(source / f"a-{shard}.tfrecord", ({"x": jpeg(i)} for i in range(shard, RECORDS, 2)))
    return source


def export(cli: Cli, source: Path, spec: Any = SPEC, env: Env = None) -> str:
    return epoch_digest(cli.export(source, spec, "--no-cache", env=env))


def read(cli: Cli, source: Path, spec: Any = SPEC) -> dict[str, Any]:
    """The counters of a new mount, whose epoch must be libjpeg's."""
    root = cli.mount(source, spec, "--no-cache")
    assert epoch_digest(root) == export(cli, source, spec, LIBJPEG)
    counts: dict[str, Any] = stats(root)["jpeg"]
    cli.unmount(root)
    return counts


def warm(cli: Cli, source: Path, *flags: object, spec: Any = SPEC) -> Any:
    return json.loads(cli.run("warm", source, *cli.spec_flags(spec), "--json", *flags).stdout)


def files(cli: Cli) -> list[Path]:
    return sorted(cli.cache.glob("v1/jpeg/*"))


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_a_first_epoch_learns_them_for_later_runs(cli: Cli, source: Path, compression: Compression) -> None:
    write_examples(source / "a.tfrecord", ({"x": jpeg(i)} for i in range(RECORDS)), compression)
    assert read(cli, source)["learned"] >= RECORDS
    later = read(cli, source)
    assert later["from_entry_points"] >= RECORDS
    assert later["learned"] == later["in_order"] == later["by_libjpeg"] == 0


def test_a_running_mount_uses_what_another_process_learns(cli: Cli, photos: Path) -> None:
    root = cli.mount(photos, SPEC, "--no-cache")
    assert (
        sum(warm(cli, photos, "--no-cache", "--part", f"{i}/3")["jpegs_learned"] for i in range(3)) == RECORDS
    )
    epoch_digest(root)
    assert stats(root)["jpeg"]["in_order"] == 0


@pytest.mark.parametrize("flags", [[], ["--no-cache"], ["--cache-size", "100K"]])
def test_warm_learns_all_whatever_becomes_of_the_samples(cli: Cli, photos: Path, flags: list[str]) -> None:
    assert warm(cli, photos, *flags)["jpegs_learned"] == RECORDS
    assert warm(cli, photos, *flags)["jpegs_learned"] == 0
    shutil.rmtree(cli.cache / "v1/jpeg")
    said = cli.run("warm", photos, *cli.spec_flags(SPEC), *flags).stdout
    assert f"learned the entry points of {RECORDS} JPEGs" in said
    assert read(cli, photos)["in_order"] == 0


def test_they_are_listed_small_and_pruned_with_their_source(cli: Cli, photos: Path) -> None:
    warm(cli, photos, "--no-cache")
    (line,) = (
        e for e in json.loads(cli.run("cache", "list", "--json").stdout)["entries"] if e["kind"] == "jpeg"
    )
    assert (line["source"], line["files"]) == (str(photos), 2)
    assert 0 < line["bytes"] <= 0.05 * sum(len(jpeg(i)) for i in range(RECORDS))
    assert "\njpeg " in cli.run("cache", "list").stdout
    root = cli.mount(photos, SPEC)
    cli.run("cache", "prune")
    cli.unmount(root)
    cli.run("cache", "prune", photos.parent / "other")
    assert len(files(cli)) == 2
    cli.run("cache", "prune", photos)
    assert not files(cli)


def test_the_stored_form(cli: Cli, source: Path) -> None:
    """A grey of 8 by 16 with no detail, whose second block starts after six bits."""
    flat = encode(noise(16, 8) * 0 + 128, "JPEG", comment=bytes(2000))
    write_examples(source / "a.tfrecord", [{"x": flat}])
    warm(cli, source, "--no-cache")
    shard, (stored,) = (source / "a.tfrecord").read_bytes(), (path.read_bytes() for path in files(cli))
    at = 24 + -(shard.index(flat) // 24) // 8 * -8
    assert stored[:8] == b"feedjpg1"
    assert stored[at + 8 :] == shard[-4:] + struct.pack("<I4Q", 48, 3, 0, 6, 12)


def flip_a_bit(data: bytes) -> bytes:
    return data[:-20] + bytes([data[-20] ^ 1]) + data[-19:]


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        lambda data: data[:-8],
        lambda data: data[:24] + data[32:],
        lambda data: noise(len(data)).tobytes(),
    ],
    ids=["flipped", "cut", "shifted", "noise"],
)
def test_a_damaged_table_is_a_miss(cli: Cli, photos: Path, damage: Callable[[bytes], bytes]) -> None:
    warm(cli, photos, "--no-cache")
    cli.run("cache", "verify")
    victim = files(cli)[0]
    victim.write_bytes(damage(victim.read_bytes()))
    assert str(victim) in cli.run("cache", "verify", status=1).stdout
    assert read(cli, photos)["learned"] > 0
    assert read(cli, photos)["in_order"] == 0


def test_prune_removes_only_the_damaged_file(cli: Cli, photos: Path) -> None:
    warm(cli, photos, "--no-cache")
    victim, other = files(cli)
    victim.write_bytes(flip_a_bit(victim.read_bytes()))
    cli.run("cache", "prune", "--damaged")
    assert files(cli) == [other]


def test_another_picture_in_the_same_place_gets_its_own(cli: Cli, source: Path) -> None:
    for seed in (0, 3):
        write_examples(source / "a.tfrecord", [{"x": jpeg(seed).ljust(20_000, b"\0")}] * 3)
        assert read(cli, source)["learned"] >= 3
        cli.run("cache", "verify")


def test_shards_that_swap_names_are_learned_anew(cli: Cli, photos: Path) -> None:
    write_examples(photos / "a-1.tfrecord", [{"x": jpeg(0)}])
    warm(cli, photos)
    for old, new in ("a-0", "spare"), ("a-1", "a-0"), ("spare", "a-1"):
        (photos / f"{old}.tfrecord").rename(photos / f"{new}.tfrecord")
    assert warm(cli, photos)["jpegs_learned"] == RECORDS // 2 + 1
    cli.run("cache", "verify")


def test_a_full_disk_is_no_error(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"x": jpeg(0).ljust(100_000, b"\0")}] * 200)
    (small := cli.scratch / "small").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400k", "tmpfs", small], check=False).returncode:
        pytest.skip("cannot mount a small file system")
    try:
        flags = [*cli.spec_flags(SPEC), "--cache-dir", small, "--cache-size", "1G"]
        said = cli.run("warm", source, *flags).stdout
    finally:
        subprocess.run(["umount", small], check=True)
    assert "no room for the entry points" in said
    assert "the cache is full" in said


def test_prune_counts_no_holes(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"x": jpeg(0), "y": bytes(1 << 20)}] * 4)
    warm(cli, source, "--no-cache")
    listed = json.loads(cli.run("cache", "list", "--json").stdout)["bytes"]
    assert json.loads(cli.run("cache", "prune", "--json").stdout)["freed_bytes"] == listed


def test_every_picture_of_a_record_has_its_own(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"x": [jpeg(i), jpeg(i + 1)], "y": jpeg(i + 2)} for i in range(8)])
    spec = {"tensors": {"x": {"shape": [2], "steps": CROP}, "y": {"steps": CROP}}}
    assert warm(cli, source, "--no-cache", spec=spec)["jpegs_learned"] == 24
    assert read(cli, source, spec)["in_order"] == 0


def test_files_that_can_have_none_are_still_decoded(cli: Cli, source: Path) -> None:
    rows = [jpeg(0, progressive=True), encode(noise(9, 9, 3)), encode(noise(9, 9, 3), "JPEG")]
    write_examples(source / "a.tfrecord", ({"x": row, "z": zlib.compress(jpeg(1))} for row in rows))
    counts = read(cli, source, {"tensors": {"x": {"steps": CROP}, "z": {"steps": ["inflate", *CROP]}}})
    assert counts["in_order"] >= 4 * counts["by_libjpeg"] > 0
    assert counts["learned"] == counts["from_entry_points"] == 0


def test_a_folder_that_takes_none_slows_a_mount_and_fails_warm(cli: Cli, photos: Path) -> None:
    (cli.cache / "v1").mkdir(parents=True)
    (cli.cache / "v1/jpeg").touch()
    counts = read(cli, photos)
    assert counts["unsaved"] == counts["in_order"] >= RECORDS
    assert counts["learned"] == 0
    assert "cannot save" in cli.run("warm", photos, *cli.spec_flags(SPEC), status=1).stderr


def test_more_shards_than_descriptors(cli: Cli, source: Path) -> None:
    for shard in range(150):
        write_examples(source / f"a-{shard}.tfrecord", [{"x": jpeg(0)}])
    command = [PROGRAM, "warm", source, *cli.spec_flags(SPEC), "--no-cache", "--cache-dir", cli.cache]
    subprocess.run(
        list(map(str, command)),
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
    )
    assert len(files(cli)) == 150


def test_a_libjpeg_with_other_pixels_is_used_alone(cli: Cli, photos: Path) -> None:
    usual, odd = export(cli, photos), preloading("odd_libjpeg")
    assert export(cli, photos, env=odd) == export(cli, photos, env=odd | LIBJPEG) != usual
    (root := cli.scratch / "mnt").mkdir()
    said = cli.run("mount", photos, root, *cli.spec_flags(SPEC), env=odd).stderr
    assert "the installed libjpeg gives other pixels" in said
    assert stats(root)["jpeg"]["own_decoder"] is False
