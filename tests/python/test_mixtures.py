"""`mix`: shares, each source's own order, and all that works with other views."""

import json
import random
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import feedfs
from support.batch import batch_files, epoch_rows, read_epoch
from support.cli import Cli, stats
from support.rows import column, goes_round, info, largest_lag, origins
from support.tfrecord import int64_list, write_examples

SIZES = {"a": 50, "b": 23, "c": 7}
SOURCES = {name: {"files": f"{name}.*"} for name in SIZES}
WEIGHTS = {"b": 0.3, "a": 0.5, "c": 0.2}
CLIP = {"from": "x", "shape": [-1], "steps": [{"take": {"start": 1}}]}
TENSORS = {"id": {}, "x": {"shape": [-1]}, "clip": CLIP}


@pytest.fixture(scope="module")
def data(module_cli: Cli) -> Path:
    for first, (name, size) in enumerate(SIZES.items(), 1):
        ids = range(100 * first, 100 * first + size)
        rows = ({"id": i, "x": int64_list(100 * i + k for k in range(1 + i * 7 % 19))} for i in ids)
        write_examples(module_cli.scratch / f"source/{name}.tfrecord", rows)
    return module_cli.scratch / "source"


def spec_of(mixture: dict[str, Any], tensors: Any = None, views: Any = None, **top: Any) -> dict[str, Any]:
    views = {"m": mixture, **SOURCES, **(views or {})}
    return {"batch_size": 16, "shuffle": True, "tensors": tensors or TENSORS, **top, "views": views}


def rows_of(view: Path, names: list[str], epochs: int) -> list[tuple[Any, ...]]:
    return [
        row
        for epoch in range(epochs)
        for row in zip(*(epoch_rows(view / f"epoch-{epoch}", name) for name in names), strict=True)
    ]


def check_sources(root: Path, mixture: str, sources: list[str], names: list[str], variant: str = "") -> None:
    """Each source gives the rows of its own epochs, one after the other."""
    mixed = rows_of(root / f"{mixture}{variant}", ["mix.source", *names], 3)
    for index, source in enumerate(sources):
        drawn = [row[1:] for row in mixed if row[0] == index]
        own = rows_of(root / f"{source}{variant}", names, len(drawn) // info(root / source)["rows"] + 1)
        assert drawn and drawn == own[: len(drawn)], source


PACKED = ["x", "segment_ids", "positions"]


@pytest.mark.parametrize(
    ("top", "names"),
    [
        ({}, ["id", "x", "clip", "clip.valid"]),
        ({"shuffle": False, "echo": 2}, ["id", "clip"]),
        ({"shuffle": {"window": 8}, "seed": 4}, ["id", "x", "clip"]),
        ({"unroll": "x"}, ["id", "x", "clip"]),
        ({"pack": 24, "tensors": {"x": {"shape": [-1]}}}, PACKED),
        (
            {"pack": {"length": 24, "whole": True}, "tensors": {"x": {"shape": [-1], "pad": {"value": -1}}}},
            PACKED,
        ),
    ],
)
def test_each_source_goes_through_its_own_epochs(
    cli: Cli, data: Path, top: dict[str, Any], names: list[str]
) -> None:
    root = cli.mount(data, spec_of({"mix": WEIGHTS}, **top))
    for variant in ("", "@seed=9"):
        check_sources(root, "m", list(WEIGHTS), names, variant)
    assert largest_lag(column(root / "m", "mix.source", 2), dict(enumerate(WEIGHTS.values()))) < 2
    assert rows_of(root / "m@batch_size=3", names, 2) == rows_of(root / "m", names, 2)
    assert info(root / "m")["rows"] == sum(info(root / name)["rows"] for name in SIZES)
    for row, source in zip(
        origins(root / "m", 1),
        rows_of(root / "m", ["mix.source", "x"], 2)[info(root / "m")["rows"] :],
        strict=True,
    ):
        name = list(WEIGHTS)[source[0]]
        ids = dict.fromkeys(value // 100 for value in source[1] if value > 0)
        assert {(o["view"], o["shard"]) for o in row} == {(name, f"{name}.tfrecord")}
        assert list(dict.fromkeys(o["record"] + 100 * (ord(name) - 96) for o in row)) == list(ids)


def test_sources_may_differ_in_all_but_their_batches(cli: Cli, data: Path) -> None:
    padded = {"shape": [-1], "pad": "longest"}
    views = {
        "a": {"files": "a.*", "seed": 3, "batch_size": 5, "filter": {"tensor": "other", "min_length": 3},
              "tensors": {"other": {"from": "x", "shape": [-1], "output": False}}},
        "b": {"files": "b.*", "unroll": "x", "shuffle": False},
        "c": {"files": "c.*", "balance": "id",
              "tensors": {"x": {"concat": ["id", "id", "was"], "pad": "longest"},
                          "was": {"from": "x", "shape": [-1], "output": False}}},
        "inner": {"mix": {"a": 1, "c": 1}, "rows": 11},
    }  # fmt: skip
    root = cli.mount(
        data, spec_of({"mix": {"b": 2, "inner": 3, "a": 1}, "rows": 60}, {"id": {}, "x": padded}, views)
    )
    check_sources(root, "m", ["b", "inner", "a"], ["id", "x.lengths"])
    check_sources(root, "inner", ["a", "c"], ["id", "x.lengths"])
    again = cli.mount(data, (root / "spec.yaml").read_text())
    assert info(again / "m") == info(root / "m")


def test_the_seed_of_a_mixture_reaches_its_sources(cli: Cli, data: Path) -> None:
    root = cli.mount(data, spec_of({"mix": WEIGHTS}, views={"own": {"mix": WEIGHTS, "seed": 5}}, seed=2))
    flagged = cli.mount(data, spec_of({"mix": WEIGHTS}, seed=2), "--seed", 5)
    ids = [
        column(view, "id").tolist() for view in (root / "m", root / "own", root / "m@seed=5", flagged / "m")
    ]
    assert ids[0] != ids[1] == ids[2] == ids[3]


@pytest.mark.parametrize("kind", ["random", "equal", "fibonacci", "one heavy"])
def test_shares_hold_among_many_sources(cli: Cli, data: Path, kind: str) -> None:
    rng = random.Random(1)
    weights = {
        "random": [rng.random() ** 3 + 0.01 for _ in range(150)],
        "equal": [1.0] * 70 + [2.0] * 30,
        "fibonacci": [1.618**i for i in range(14)] + [1e-3],
        "one heavy": [100.0] + [1 + i / 1000 for i in range(99)],
    }[kind]
    views = {f"v{i}": {"files": "c.*"} for i in range(len(weights))}
    mixture = {"mix": dict(zip(views, weights, strict=True)), "rows": 20_011, "batch_size": 999}
    view = cli.mount(data, spec_of(mixture, {"id": {}}, views)) / "m"
    sources, ids = (
        [column(view, name, epoch) for epoch in (0, 1, 2**32 - 1)] for name in ("mix.source", "id")
    )
    assert max(largest_lag(epoch, dict(enumerate(weights))) for epoch in sources) < 2
    for source in (0, 13, len(weights) - 2):
        drawn = np.concatenate(ids[:2])[np.concatenate(sources[:2]) == source]
        assert goes_round(drawn.tolist(), list(range(300, 307)))


@pytest.mark.parametrize("batch_size", [1, 5, 200])
def test_a_source_keeps_its_order_when_it_gives_a_row_or_two(cli: Cli, data: Path, batch_size: int) -> None:
    views = {f"v{i}": {"files": f"{'abc'[i % 3]}.*", "seed": i} for i in range(90)}
    mixture = {
        "mix": {name: 1 + i / 90 for i, name in enumerate(views)},
        "rows": 200,
        "batch_size": batch_size,
    }
    check_sources(cli.mount(data, spec_of(mixture, views=views)), "m", list(views), ["id", "clip"])


@pytest.mark.parametrize("keys", [{}, {"pack": 2}, {"echo": 2}])
def test_no_two_rows_draw_alike(cli: Cli, source: Path, keys: dict[str, Any]) -> None:
    """Each source and echo gives the one record there is."""
    write_examples(source / "a.tfrecord", [{"x": list(range(100_000))}])
    tensors = {"x": {"shape": [-1], "steps": [{"take": {"count": 2, "at": "random"}}]}}
    views = {"a": keys, "b": keys, "inner": {"mix": {"a": 1, "b": 1}}}
    views["m"] = {"mix": {"a": 1, "b": 1, "inner": 2}, "rows": 48, "echo": 2}
    root = cli.mount(source, {"shuffle": True, "batch_size": 5, "tensors": tensors, "views": views})
    assert len(set(column(root / "m", "x")[:, 0])) == 48


PHASES = [
    {"weights": {"a": 1, "b": 1}, "rows": 37},
    {"weights": {"c": 1, "a": 3}, "rows": 50},
    {"weights": {"a": 1, "b": 1, "c": 1}, "rows": 20},
]


def test_phases_follow_each_other(cli: Cli, data: Path) -> None:
    root = cli.mount(data, spec_of({"mix": PHASES}))
    check_sources(root, "m", ["a", "b", "c"], ["id", "clip"])
    for epoch in range(3):
        stretches = np.split(column(root / "m", "mix.source", epoch), [37, 87])
        for chosen, weights in zip(
            stretches, [{0: 1.0, 1: 1}, {2: 1.0, 0: 3}, {0: 1.0, 1: 1, 2: 1}], strict=True
        ):
            assert largest_lag(chosen, weights) < 2
    described = info(root / "m")
    assert [phase["end"] for phase in described["phases"]] == [37, 87, 107]
    drawn = np.bincount(np.concatenate([column(root / "m", "mix.source", epoch) for epoch in range(6)])) / 6
    for source, name, rows in zip(described["sources"], SIZES, drawn, strict=True):
        assert source == {
            "view": name,
            "rows": SIZES[name],
            "share": pytest.approx(rows / 107),
            "passes": pytest.approx(rows / SIZES[name]),
        }


def ids_of(batches: Any) -> list[int]:
    return [i for batch in batches for i in batch["id"].tolist()]


def test_a_state_outlasts_a_later_phase_and_another_world_size(cli: Cli, data: Path) -> None:
    short = cli.mount(data, spec_of({"mix": {"a": 1, "b": 1}, "rows": 37, "batch_size": 4})) / "m"
    long = cli.mount(data, spec_of({"mix": PHASES, "batch_size": 1, "last_batch": "pad"})) / "m"
    everything = column(long, "id").tolist()
    assert (
        column(short, "id").tolist() == everything[:37]
        and info(short)["fingerprint"] != info(long)["fingerprint"]
    )

    loader = feedfs.Loader(short)
    batches = iter(loader)
    next(batches), next(batches)
    ranks = [feedfs.Loader(long, rank=rank, world_size=3) for rank in range(3)]
    for rank in ranks:
        rank.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    assert [ids_of(rank) for rank in ranks] == [everything[8 + rank :: 3] for rank in range(3)]

    finished = feedfs.Loader(short).as_dataloader()
    assert len(list(finished)) == 10 and finished.state_dict()["epoch"] == 1
    resumed = feedfs.Loader(long).as_dataloader()
    resumed.load_state_dict(finished.state_dict())
    assert ids_of(resumed) == everything[37:]

    loader.set_epoch(1)
    next(iter(loader))
    others = [{**PHASES[0], "weights": {"a": 1, "b": 2}}, PHASES[1]]
    changed = cli.mount(data, spec_of({"mix": others})) / "m"
    for view, state in [
        (long, loader.state_dict()),
        (changed, finished.state_dict()),
        (Path(f"{long}@seed=1"), finished.state_dict()),
    ]:
        with pytest.raises(feedfs.UsageError, match="differs"):
            feedfs.Loader(view).load_state_dict(state)


def test_a_mixture_can_echo_bucket_and_pad(cli: Cli, data: Path) -> None:
    mixture = {"mix": PHASES, "batch_size": 10}
    views = {
        "echoed": {**mixture, "echo": 2},
        "sorted": {**mixture, "bucket": {"by": "x", "window": 5}, "last_batch": "pad"},
    }
    root = cli.mount(data, spec_of(mixture, views=views))
    echoed = [column(root / "echoed", "id", epoch) for epoch in range(3)]
    assert all(len(ids) == 107 and np.array_equal(ids[0:-1:2], ids[1::2]) for ids in echoed)
    assert goes_round([i for ids in echoed for i in ids[::2] if i < 200], list(range(100, 150)))
    assert (echoed[0][:37] < 300).all() and (echoed[0][38:87] >= 300).any()

    plain, found = (rows_of(root / view, ["x", "mix.source", "id"], 1) for view in ("m", "sorted"))
    window = sorted(plain[50:100], key=lambda row: len(row[0]))
    assert sorted(found[at : at + 10] for at in range(50, 100, 10)) == sorted(
        window[at : at + 10] for at in range(0, 50, 10)
    )
    assert read_epoch(root / "sorted/epoch-0")[-1]["valid"].sum() == 7


def test_sources_share_their_cache_with_their_views(cli: Cli, data: Path) -> None:
    spec = spec_of({"mix": WEIGHTS}, views={"unused": {"files": "missing"}})
    assert "80 of 80" in cli.run("warm", data, "--view", "m", *cli.spec_flags(spec)).stdout
    exported = cli.export(data, spec, "--view", "m")
    assert [path.name for path in exported.iterdir() if path.is_dir()] == ["m"]
    root = cli.mount(data, spec_of({"mix": WEIGHTS}))
    for mounted, saved in zip(*(batch_files(top / "m/epoch-0") for top in (root, exported)), strict=True):
        assert mounted.read_bytes() == saved.read_bytes()
    read_epoch(root / "a/epoch-0")
    assert stats(root)["records_decoded"] == 0 and stats(root)["shards_indexed"] == 0
    shown = cli.run("show", root / "m/epoch-0/00000000.safetensors", "--origins", "--json").stdout
    assert [json.loads(line) for line in shown.splitlines()] == [row[0] for row in origins(root / "m")[:16]]


def test_a_share_that_rounds_to_no_row_gets_a_warning(cli: Cli, data: Path) -> None:
    spec = spec_of({"mix": {"a": 1, "b": 1e-4, "c": 0}})
    assert 'never takes a row of "b"' in cli.run("check", data, *cli.spec_flags(spec)).stderr


def other(**keys: Any) -> dict[str, Any]:
    return {"b": {"files": "b.*", **keys}}


@pytest.mark.parametrize(
    ("mixture", "views", "words"),
    [
        ({"mix": {"a": 1, "b": -1}}, {}, "the weight of 'b' must be a finite number of 0 or more, not '-1'"),
        ({"mix": {"a": "much"}}, {}, "the weight of 'a' must be"),
        ({"mix": {"a": ".nan"}}, {}, "the weight of 'a' must be"),
        ({"mix": {"a": 0}}, {}, "every weight is 0"),
        ({"mix": {"aa": 1}}, {}, "unknown view 'aa'"),
        ({"mix": {"n": 1}}, {"n": {"mix": {"a": 1, "m": 1}}}, "a cycle: m -> n -> m"),
        (
            {"mix": {"v0": 1}},
            {f"v{i}": {"mix": {f"v{i + 1}" if i < 9 else "a": 1}} for i in range(10)},
            "more than 8 deep",
        ),
        (
            {"mix": WEIGHTS},
            other(filter={"tensor": "id", "max": 0}),
            'source "b" of view "m" has no row: it keeps 0 of 23',
        ),
        (
            {"mix": WEIGHTS},
            other(tensors={"id": {"dtype": "int32"}}),
            '"id" is int32 [] in "b", but int64 [] in "a"',
        ),
        (
            {"mix": WEIGHTS},
            other(tensors={"more": {"from": "id"}}),
            '"b" has the tensor "more", but "a" has not',
        ),
        ({"mix": WEIGHTS}, other(tensors={"id": {"shape": [1]}}), '"id" is int64 [1] in "b"'),
        ({"mix": WEIGHTS}, other(bucket="x"), "move 'bucket' here"),
        ({"mix": WEIGHTS, "bucket": "id"}, {}, "ragged or padded to the longest"),
        ({"mix": WEIGHTS, "shuffle": True}, {}, "'shuffle' belongs to those"),
        ({"mix": PHASES, "rows": 5}, {}, "an epoch is the phases together"),
        ({"mix": [{"weights": WEIGHTS}]}, {}, "a phase needs the key 'rows'"),
    ],
)
def test_wrong_specs(
    cli: Cli, data: Path, mixture: dict[str, Any], views: dict[str, Any], words: str
) -> None:
    flags = cli.spec_flags(spec_of(mixture, views=views))
    assert words in cli.refusal(data, Path(flags[1]), status=2)
    assert words in cli.run("check", data, *flags, status=2).stderr


def test_sources_must_pad_alike(cli: Cli, data: Path) -> None:
    left = other(tensors={"x": {"shape": [-1], "pad": {"side": "left"}}})
    spec = spec_of({"mix": WEIGHTS}, {"x": {"shape": [-1], "pad": "longest"}}, left)
    assert 'padded on the left in "b"' in cli.refusal(data, spec, status=2)
