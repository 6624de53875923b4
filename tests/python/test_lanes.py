"""`shuffle: {window, lanes}`: which rows come, in which lane, and what ranks make of that."""

import itertools
import random
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import feedfs
from support.batch import epoch_rows
from support.cli import Cli
from support.rows import goes_round, info, largest_lag, origins
from support.tfrecord import int64_list, write_examples

SIZES = {"one": 1, "few": 7, "some": 101, "many": 1500}
ID: dict[str, Any] = {"id": {}}
TOKENS = {"x": {"shape": [-1]}}
STEPS = {"x": {"shape": [-1], "steps": [{"take": {"count": 1}}]}}
Spec = dict[str, Any]


def tokens_of(number: int) -> range:
    """Later records are longer, a few are empty, and one is longer than many lanes."""
    length = 900 if number == 50 else number * 7 % 11 + number // 300
    return range(1000 * number, 1000 * number + length)


@pytest.fixture(scope="module")
def data(module_cli: Cli) -> Path:
    source = module_cli.scratch / "source"
    for name, size in SIZES.items():
        for first in range(0, size, 400):
            numbers = range(first, min(first + 400, size))
            rows = ({"id": i, "class": i % 3, "x": int64_list(tokens_of(i))} for i in numbers)
            write_examples(source / f"{name}-{first:04}.tfrecord", rows)
    return source


def loader_of(data: Path, spec: Spec, view: str | None = None, **keywords: Any) -> feedfs.Loader:
    return feedfs.Loader.from_source(data, view, spec, threads=1, no_cache=True, **keywords)


def real_rows(batch: dict[str, Any], name: str) -> list[Any]:
    rows: list[Any] = batch[name][batch.get("valid", slice(None))].tolist()
    return rows


def batches_of(data: Path, spec: Spec, name: str, view: str | None = None, epoch: int = 0) -> list[list[Any]]:
    with loader_of(data, spec, view) as loader:
        loader.set_epoch(epoch)
        return [real_rows(batch, name) for batch in loader]


def joined(parts: Any) -> list[Any]:
    return list(itertools.chain.from_iterable(parts))


def by_lane(batches: list[list[Any]], lanes: int) -> list[list[Any]]:
    return [joined(batches[lane::lanes]) for lane in range(lanes)]


def count_runs(numbers: list[int]) -> int:
    present = set(numbers)
    return sum(number - 1 not in present for number in present)


def draw_spec(rng: random.Random) -> tuple[Spec, int, int]:
    """With its number of records, and of lanes."""
    files, lanes = rng.choice(list(SIZES)), rng.choice([2, 3, 4, 8, 8, 50, 4000])
    spec = {
        "files": f"{files}-*",
        "seed": rng.randrange(1000),
        "batch_size": rng.choice([3, 8, 16, 50] if files == "many" else [1, 2, 3, 8, 16]),
        "last_batch": rng.choice(["keep", "pad"]),
        "shuffle": {"window": rng.choice([1, 5, 64, 64, 200, 2**62]), "lanes": lanes},
    }
    return spec, SIZES[files], lanes


@pytest.mark.parametrize("seed", range(40))
def test_every_record_comes_once_and_a_lane_has_few_runs(data: Path, seed: int) -> None:
    spec, records, lanes = draw_spec(random.Random(seed))
    size, spec["tensors"] = spec["batch_size"], ID
    batches = batches_of(data, spec, "id", epoch=seed)
    assert sorted(joined(batches)) == list(range(records))
    assert [len(batch) for batch in batches] == [min(size, records - at) for at in range(0, records, size)]
    run = -(-min(spec["shuffle"]["window"], -(-records // lanes)) // 16)
    for lane in by_lane(batches, lanes):
        assert count_runs(lane) <= len(lane) / run + 3
    if records >= size:
        assert (
            batches_of(data, {**spec, "last_batch": "drop"}, "id", epoch=seed) == batches[: records // size]
        )


def test_lanes_are_dealt_anew_and_mixed_within_windows(data: Path) -> None:
    spec = {"files": "many-*", "batch_size": 5, "shuffle": {"window": 125, "lanes": 4}, "tensors": ID}
    first, second, reseeded = (
        by_lane(batches_of(data, {**spec, "seed": seed}, "id", epoch=epoch), 4)
        for seed, epoch in [(0, 0), (0, 1), (1, 0)]
    )
    for lane, other in itertools.product(first, second + reseeded):
        assert len(set(lane) & set(other)) < len(lane) / 2
    for lane in first:
        assert all(12 <= count_runs(lane[at : at + 125]) <= 18 for at in range(0, 375, 125))
        assert sum(abs(a - b) == 1 for a, b in itertools.pairwise(lane)) < 20


def test_short_runs_are_dealt_in_bundles_and_taken_apart(data: Path) -> None:
    spec = {"files": "many-*", "batch_size": 5, "shuffle": {"window": 30, "lanes": 2}, "tensors": ID}
    for lane in by_lane(batches_of(data, spec, "id"), 2):
        assert count_runs(lane) <= 36
        assert all(count_runs(lane[at : at + 30]) >= 11 for at in range(0, 750, 30))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"filter": {"tensor": "class", "in": [0, 2]}, "tensors": {"id": {}, "class": {}}}, "id"),
        ({"split": [0.2, 0.9], "tensors": ID}, "id"),
        ({"on_error": "skip", "max_skipped": 1, "tensors": {"id": {}, "x": {"shape": [3]}}}, "id"),
        ({"unroll": "x", "batch_size": 50, "tensors": STEPS}, "x"),
        ({"bucket": {"by": "x", "window": 3}, "tensors": {**ID, **TOKENS}}, "id"),
    ],
    ids=["filter", "split", "skip", "unroll", "bucket"],
)
def test_the_rows_are_those_without_lanes(data: Path, keys: Spec, name: str, seed: int) -> None:
    spec = {**draw_spec(random.Random(seed))[0], "files": "some-*", **keys}
    laned, plain = (joined(batches_of(data, one, name)) for one in (spec, {**spec, "shuffle": False}))
    assert laned != plain and sorted(laned) == sorted(plain)


@pytest.mark.parametrize("seed", range(12))
def test_echo_repeats_the_start_of_each_lane(data: Path, seed: int) -> None:
    spec, _, lanes = draw_spec(random.Random(seed))
    echo, spec["tensors"] = 2 + seed % 3, ID
    plain, echoed = (by_lane(batches_of(data, {**spec, "echo": n}, "id"), lanes) for n in (1, echo))
    assert echoed == [np.repeat(lane, echo)[: len(lane)].tolist() for lane in plain]


@pytest.mark.parametrize("seed", range(12))
def test_bucket_sorts_within_a_lane(data: Path, seed: int) -> None:
    spec, _, lanes = draw_spec(random.Random(seed))
    size, spec["tensors"] = spec["batch_size"], {**ID, **TOKENS}
    views = {"rows": {"echo": 1 + seed % 2}, "mixed": {"mix": {"rows": 1}}}
    view, spec["last_batch"] = "mixed" if seed % 3 == 0 else "rows", "keep" if seed % 4 else "drop"
    spec["files"] = "some-*" if seed % 4 == 0 else spec["files"]
    plain = by_lane(batches_of(data, {**spec, "views": views}, "id", view), lanes)
    batches = batches_of(data, {**spec, "views": views, "bucket": {"by": "x", "window": 3}}, "id", view)
    for lane, rows in enumerate(plain):
        for at in range(0, len(rows), 3 * size):
            window = sorted(rows[at : at + 3 * size], key=lambda number: len(tokens_of(number)))
            expected = [window[k : k + size] for k in range(0, len(window), size)]
            assert sorted(batches[lane::lanes][at // size :][:3]) == sorted(expected)


def test_blend_mixes_the_rows_of_the_lane(data: Path) -> None:
    tensors = {**ID, "real": {"from": "id", "steps": [{"scale": 0.5}]}}
    spec = {"files": "some-*", "batch_size": 8, "shuffle": {"window": 32, "lanes": 4}, "tensors": tensors}
    blended = {**spec, "blend": {"tensor": "real", "mixup": 1}}
    plain = batches_of(data, spec, "id")
    assert batches_of(data, blended, "id") == plain
    for ids, mixed in zip(plain, batches_of(data, blended, "real"), strict=True):
        assert np.allclose(2 * np.add(mixed, mixed[::-1]), np.add(ids, ids[::-1]), atol=0.001)


@pytest.mark.parametrize("seed", range(30))
def test_packed_lanes_continue_each_other(data: Path, seed: int) -> None:
    rng = random.Random(seed)
    spec, records, lanes = draw_spec(rng)
    if records == 1:
        spec["files"], records = "few-*", SIZES["few"]
    length = rng.choice([1, 4, 9] if records < 1000 else [16, 50])
    spec.update(pack=length, tensors=TOKENS, batch_size=spec["batch_size"] if records < 100 else 16)
    rows = by_lane(batches_of(data, spec, "x", epoch=seed), lanes)
    stream = joined(joined(rows))
    numbers = list(dict.fromkeys(token // 1000 for token in stream))
    assert stream == joined(map(tokens_of, numbers))[: len(stream)]
    assert len(stream) == sum(len(tokens_of(i)) for i in range(records)) // length * length

    run = -(-min(spec["shuffle"]["window"], -(-records // lanes)) // 16)
    for lane in rows:
        used = {token // 1000 for token in joined(lane)}
        used |= {i + 1 for i in used if not tokens_of(i + 1)}
        assert count_runs(list(used)) <= len(used) / run + 4 + length


def mixture(rng: random.Random, lanes: int, **own: Any) -> Spec:
    views = {name: {"files": f"{name}-*"} for name in SIZES}
    return {
        "batch_size": rng.choice([1, 4, 7]),
        "shuffle": {"window": rng.choice([5, 64]), "lanes": lanes},
        "tensors": ID,
        "views": {**views, "m": own},
    }


def in_turns(data: Path, spec: Spec, names: list[str], epochs: int) -> list[Any]:
    """The rows of a mixture at batch size 1, where they come as its lanes take them."""
    with loader_of(data, spec, "m", batch_size=1) as loader:
        rows = []
        for epoch in range(epochs):
            loader.set_epoch(epoch)
            rows += [tuple(batch[name][0].tolist() for name in names) for batch in loader]
        return rows


@pytest.mark.parametrize("seed", range(8))
def test_a_mixture_deals_each_source_to_its_lanes(data: Path, seed: int) -> None:
    rng = random.Random(seed)
    lanes, weights = rng.choice([2, 3, 8]), {"some": 0.6, "few": 0.3, "one": 0.1}
    spec = mixture(rng, lanes, mix=weights, rows=lanes * rng.randrange(20, 40))
    name, size = "x" if seed % 2 else "id", spec["batch_size"]
    spec["views"]["few"]["shuffle"] = True if seed % 4 < 2 else spec["shuffle"]
    if name == "x":
        spec.update(pack=5, tensors=TOKENS)
        spec["views"]["one"]["files"] = "few-*"
    rows = in_turns(data, spec, ["mix.source", name], 3)
    count = spec["views"]["m"]["rows"]
    assert len(rows) == 3 * count
    for index, source in enumerate(weights):
        drawn = [value for chosen, value in rows if chosen == index]
        own: list[Any] = []
        with loader_of(data, spec, source, batch_size=1) as loader:
            while len(own) < len(drawn):
                own += [batch[name][0].tolist() for batch in loader]
                loader.set_epoch(loader.epoch + 1)
        assert drawn and drawn == own[: len(drawn)]
    for lane in range(lanes):
        chosen = np.array([source for source, _ in rows[lane:count:lanes]])
        assert largest_lag(chosen, dict(enumerate(weights.values()))) <= 2

    batches, whole = batches_of(data, spec, name, "m"), count // (lanes * size) * lanes
    dealt = [[value for _, value in rows[lane:count:lanes]] for lane in range(lanes)]
    assert by_lane(batches[:whole], lanes) == [lane[: whole // lanes * size] for lane in dealt]
    assert joined(batches[whole:]) == joined(lane[whole // lanes * size :] for lane in dealt)


def test_phases_echo_and_mixtures_of_mixtures(data: Path) -> None:
    phases = [{"weights": {"inner": 1}, "rows": 240}, {"weights": {"one": 1}, "rows": 40}]
    spec = mixture(random.Random(1), 4, mix=phases, echo=2)
    spec["views"]["inner"] = {"mix": {"some": 3, "few": 1}}
    rows = in_turns(data, spec, ["mix.source", "id"], 2)
    assert [source for source, _ in rows] == 2 * ([0] * 240 + [1] * 40)
    assert all(rows[lane::8] == rows[lane + 4 :: 8] for lane in range(4))
    with loader_of(data, spec, "inner") as inner:
        assert (inner.info["rows"], inner.info["lanes"]) == (108, 4)
        assert [source["passes"] for source in inner.info["sources"]] == pytest.approx([80 / 101, 28 / 7])
    own = joined(joined(batches_of(data, {**spec, "batch_size": 1}, "id", "inner", e)) for e in range(3))
    assert [number for at, (source, number) in enumerate(rows) if source == 0 and at % 8 < 4] == own[:240]


def test_nothing_repeats_before_its_source_is_used_up(data: Path) -> None:
    spec = mixture(random.Random(2), 8, mix={"some": 1}, rows=160)
    assert goes_round([number for (number,) in in_turns(data, spec, ["id"], 3)], list(range(101)))


SPEC = {"files": "many-*", "batch_size": 7, "shuffle": {"window": 64, "lanes": 8}, "tensors": ID}


@pytest.mark.parametrize("last_batch", ["drop", "pad", "keep"])
def test_ranks_resume_at_another_world_size(data: Path, last_batch: str) -> None:
    spec = {**SPEC, "last_batch": last_batch}
    batches = batches_of(data, spec, "id")
    with loader_of(data, spec, rank=1, world_size=2, uneven=True) as loader:
        assert [real_rows(batch, "id") for batch in itertools.islice(loader, 5)] == batches[1:10:2]
        state = loader.state_dict()
    rest = batches[10:]
    rest = {"drop": rest[: len(rest) // 8 * 8], "pad": rest + [[]] * (-len(rest) % 8), "keep": rest}[
        last_batch
    ]
    for rank in range(8):
        with loader_of(data, spec, rank=rank, world_size=8, uneven=True) as loader:
            loader.load_state_dict(state)
            assert [real_rows(batch, "id") for batch in loader] == rest[rank::8]
    refusal = r"batch size differs \(7 then, 14 now\).*`lanes`"
    with loader_of(data, spec, batch_size=14) as loader, pytest.raises(feedfs.UsageError, match=refusal):
        loader.load_state_dict(state)


def test_ranks_that_do_not_divide_the_lanes_are_warned_once(
    data: Path, caplog: pytest.LogCaptureFixture
) -> None:
    for world_size in (1, 4, 8, 6):
        with loader_of(data, {**SPEC, "last_batch": "drop"}, rank=0, world_size=world_size) as loader:
            assert len(list(loader)) == len(loader)
    (warning,) = caplog.messages
    assert "6 ranks do not divide its 8 lanes, so each rank reads 4 of them" in warning


def test_what_a_mount_says_of_lanes(cli: Cli, data: Path) -> None:
    views = {
        "eight": {},
        "four": {"shuffle": {"window": 64, "lanes": 4}},
        "one": {"shuffle": {"window": 64, "lanes": 1}},
        "plain": {"shuffle": {"window": 64}},
    }
    root = cli.mount(data, {**SPEC, "batch_size": 100, "views": views})
    described = {name: info(root / name) for name in views}
    assert [one.get("lanes") for one in described.values()] == [8, 4, None, None]
    assert described["one"] == described["plain"]
    assert Counter(one["fingerprint"] for one in described.values()).most_common(1)[0][1] == 2
    assert described["eight"]["order_depends_on_batch_size"] and described["eight"]["shuffled"]
    rows = epoch_rows(root / "eight/epoch-0", "id")
    assert [origin["record"] for (origin,) in origins(root / "eight")] == rows

    printed = (root / "spec.yaml").read_text()
    assert "shuffle: {window: 64, lanes: 8}" in printed
    assert info(cli.mount(data, printed) / "eight") == described["eight"]


def sources(*shuffles: Any, **own: Any) -> Spec:
    views = {name: {"shuffle": shuffle} for name, shuffle in zip("ab", shuffles, strict=True)}
    return {"views": {**views, "m": {"mix": {"a": 1, "b": 1}, **own}}}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"shuffle": {"lanes": 8}}, "'window'"),
        ({"shuffle": {"window": 9, "lanes": 0}}, "from 1 to 65536"),
        ({"shuffle": {"window": 9, "lanes": 65537}}, "from 1 to 65536"),
        ({"shuffle": {"window": 9, "lanes": 2.5}}, "'lanes'"),
        ({"shuffle": {"window": 9, "lanes": True}}, "'lanes'"),
        ({"balance": "id"}, "cannot keep reads together"),
        ({"pack": {"length": 9, "whole": True}, "tensors": TOKENS}, "cannot keep reads together"),
        ({"bucket": {"by": "x", "max_values": 9}, "tensors": TOKENS}, "cannot keep reads together"),
        (sources(SPEC["shuffle"], {"window": 9, "lanes": 4}), "'a' has `lanes: 8` and 'b' `lanes: 4`"),
        (sources({"window": 9}, SPEC["shuffle"]), "'a' has `lanes: 1` and 'b' `lanes: 8`"),
        (sources(True, SPEC["shuffle"], rows=1001), "such as 1008 for 1001"),
        (sources(True, SPEC["shuffle"], mix=[{"weights": {"b": 1}, "rows": 4}]), "such as 8 for 4"),
    ],
)
def test_what_is_refused(data: Path, keys: Spec, words: str) -> None:
    with pytest.raises(feedfs.SpecError) as refusal:
        loader_of(data, {**SPEC, **keys})
    assert words in str(refusal.value)
