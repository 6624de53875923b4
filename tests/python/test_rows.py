"""Filters by value, `balance`, `echo`, whole packing and `max_values`."""

import collections
import random
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support.batch import batch_files, epoch_rows, read_epoch
from support.cli import Cli, stats
from support.rows import column, goes_round, info, largest_lag, origins
from support.tfrecord import example, frame, int64_list, write_examples

RNG = random.Random(5)
RECORDS = [
    {
        "id": i,
        "label": RNG.choices([-1, 0, 7], [20, 5, 1])[0],
        "many": min(int(RNG.paretovariate(0.5)), 40),
        "score": RNG.choice([0.1, 0.5, -2.0, float("nan")]),
        "lang": RNG.choices(["en", "de", "1", ""], [8, 3, 1, 1])[0],
        "a": [1000 * i + k for k in range(RNG.randint(0, 30))],
        "b": [-1000 * i - k for k in range(RNG.randint(0, 12))],
    }
    for i in range(1, 601)
]
ID: dict[str, Any] = {"id": {}}
SEQUENCE = {"shape": [-1]}


def values(name: str) -> dict[int, Any]:
    return {int(str(record["id"])): record[name] for record in RECORDS}


@pytest.fixture(scope="module")
def data(module_cli: Cli) -> Path:
    rows = [{name: int64_list(v) if isinstance(v, list) else v for name, v in r.items()} for r in RECORDS]
    write_examples(module_cli.scratch / "source/a.tfrecord", rows[:250])
    return write_examples(module_cli.scratch / "source/b.tfrecord", rows[250:]).parent


@pytest.mark.parametrize(
    ("name", "keys", "keeps"),
    [
        ("label", {"in": [7, -1]}, lambda v: v != 0),
        ("label", {"not_in": 0, "max": 6.5}, lambda v: v == -1),
        ("label", {"min": 0}, lambda v: v >= 0),
        ("score", {"max": 0.1}, lambda v: v <= 0.1),
        ("score", {"in": [0.1]}, lambda v: v == 0.1),
        ("score", {"not_in": [0.5, ".nan"]}, lambda v: v in (0.1, -2)),
        ("lang", {"in": ["de", 1]}, lambda v: v in ("de", "1")),
        ("lang", {"not_in": [""]}, bool),
    ],
)
@pytest.mark.parametrize("output", [True, False])
def test_filters_by_value(
    cli: Cli, data: Path, name: str, keys: dict[str, Any], keeps: Any, output: bool
) -> None:
    dtype = {} if name == "lang" else {"dtype": "float16"}  # which a filter does not see
    spec = {"tensors": {**ID, name: {"output": output, **dtype}}, "filter": [{"tensor": name, **keys}]}
    kept = epoch_rows(cli.export(data, spec) / "all/epoch-0", "id")
    assert kept == [i for i, value in values(name).items() if keeps(value)]


def test_a_filter_on_record_numbers_is_not_cached_across_views(cli: Cli, data: Path) -> None:
    spec = {
        "tensors": {**ID, "n": {"from": "@record"}},
        "filter": [{"tensor": "n", "min": 249, "max": 251}],
        "views": {"both": {}, "second": {"files": "b*"}},
    }
    root = cli.export(data, spec)
    assert [column(root / view, "id").tolist() for view in ("both", "second")] == [
        [250, 251, 252],
        [500, 501, 502],
    ]


def test_vocab_counts_what_filters_keep(cli: Cli, data: Path) -> None:
    tensors = {
        "label": {},
        "a": SEQUENCE,
        "both": {"concat": ["a", "label"]},
        "same": {"from_tensor": "label"},
    }
    filters = [{"tensor": "same", "in": 7}, {"tensor": "both", "max_length": 4}]
    spec = {"views": {"v": {"tensors": tensors, "filter": filters}, "m": {"mix": {"v": 1}}}}
    listed = cli.run("vocab", data, "--feature", "id", "--view", "m", *cli.spec_flags(spec)).stdout.split()
    assert sorted(map(int, listed)) == [
        i for i, a in values("a").items() if values("label")[i] == 7 and len(a) < 4
    ]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("label", {}),
        ("many", {}),
        ("many", {"power": 0.5}),
        ("lang", {"power": -0.3}),
        ("label", {"weights": {"-1": 3, "0": 0, "7": 1}}),
        ("lang", {"weights": {"en": 1, "de": 1, "1": 2.5, "": 0.1, "unseen": 0}}),
    ],
)
def test_balance_gives_each_value_its_share(cli: Cli, data: Path, name: str, keys: dict[str, Any]) -> None:
    value_of = values(name)
    counts = collections.Counter(value_of.values())
    weights = {
        v: keys["weights"][str(v)] if "weights" in keys else n ** keys.get("power", 0)
        for v, n in counts.items()
    }
    spec = {
        "shuffle": True,
        "balance": {"by": name, **keys},
        "rows": 777,
        "tensors": {**ID, name: {"output": False}},
    }
    root = cli.mount(data, spec)
    epochs = [column(root / "all", "id", epoch).tolist() for epoch in range(3)]
    for ids in epochs:
        assert len(ids) == 777 and largest_lag(np.array([value_of[i] for i in ids]), weights) < 2
    for value in (value for value, weight in weights.items() if weight):
        members = [i for i in value_of if value_of[i] == value]
        drawn = [i for ids in epochs for i in ids if value_of[i] == value]
        assert goes_round(drawn, members) and (len(members) < 9 or drawn[:9] != members[:9])
    assert column(root / "all@batch_size=7", "id", 1).tolist() == epochs[1]
    assert column(root / "all@seed=1", "id").tolist() != epochs[0]
    described = info(root / "all")["classes"]
    assert sorted(c["rows"] for c in described) == sorted(counts.values())
    assert sum(c["share"] for c in described) == pytest.approx(1)


def test_values_of_one_weight_all_come_in_short_epochs(cli: Cli, data: Path) -> None:
    view = cli.mount(data, {"balance": "id", "rows": 100, "shuffle": True, "tensors": ID}) / "all"
    assert sorted(i for epoch in range(6) for i in column(view, "id", epoch)) == list(range(1, 601))


def test_balance_orders_the_steps_of_unrolled_records(cli: Cli, data: Path) -> None:
    tensors = {"label": {}, "a": {**SEQUENCE, "steps": ["take"]}}
    view = cli.mount(
        data, {"unroll": "a", "balance": "label", "rows": 900, "shuffle": True, "tensors": tensors}
    )
    labels, steps = column(view / "all", "label"), column(view / "all", "a")
    assert largest_lag(labels, {-1: 1, 0: 1, 7: 1}) < 2
    assert goes_round(
        steps[labels == 7].tolist(), [v for i, a in values("a").items() if values("label")[i] == 7 for v in a]
    )


CLIP = {"from": "a", "shape": [-1], "steps": [{"take": {"at": "random"}}]}
LONG = [{"tensor": "whole", "min_length": 20}]
ECHOED = {
    "tensors": {**ID, "clip": CLIP, "whole": {"from": "a", **SEQUENCE}},
    "filter": LONG,
    "batch_size": 32,
}


@pytest.mark.parametrize("keys", [{"shuffle": True}, {}, {"balance": "label"}])
def test_echo_repeats_each_row_with_other_draws(cli: Cli, data: Path, keys: dict[str, Any]) -> None:
    spec = {**ECHOED, **keys, "views": {"plain": {}, "echoed": {"echo": 3}}}
    spec["tensors"] = {**spec["tensors"], "label": {}}
    root = cli.mount(data, spec)
    plain, echoed = column(root / "plain", "id"), column(root / "echoed", "id")
    assert np.array_equal(echoed, np.repeat(plain, 3)[: len(plain)])
    clips = column(root / "echoed", "clip")
    assert np.array_equal(clips // 1000, echoed) and (clips[0:-2:3] == clips[1:-1:3]).mean() < 0.2
    assert np.array_equal(column(root / "echoed@batch_size=5", "clip", 2), column(root / "echoed", "clip", 2))
    if not keys:
        assert {i for epoch in range(3) for i in column(root / "echoed", "id", epoch)} == set(plain)


@pytest.mark.parametrize("whole", [True, False])
def test_echo_repeats_packed_rows(cli: Cli, data: Path, whole: bool) -> None:
    spec = {
        "shuffle": True,
        "batch_size": 7,
        "pack": {"length": 32, "whole": whole},
        "tensors": {"a": SEQUENCE},
    }
    root = cli.mount(data, {**spec, "views": {"plain": {}, "echoed": {"echo": 2}}})
    for name in ("a", "segment_ids", "positions"):
        plain = column(root / "plain", name, 1)
        assert np.array_equal(column(root / "echoed", name, 1), np.repeat(plain, 2, 0)[: len(plain)])


def best_fit(lengths: list[int], room: int) -> list[list[int]]:
    rows: list[list[int]] = []
    for length in sorted(filter(None, lengths), reverse=True):
        fitting = [row for row in rows if sum(row) + length <= room]
        if fitting:
            max(fitting, key=sum).append(length)
        else:
            rows.append([length])
    return rows


def check_packed(
    view: Path, epoch: int, name: str, prefix: str, wanted: Any, padding: int = 0
) -> list[list[int]]:
    """Returns each row's ids."""
    rows = [[origin["record"] + 1 for origin in row] for row in origins(view, epoch)]
    found = [
        column(view, tensor, epoch).tolist()
        for tensor in (name, f"{prefix}segment_ids", f"{prefix}positions")
    ]
    for ids, *row in zip(rows, *found, strict=True):
        cells = [(v, segment, at) for segment, i in enumerate(ids, 1) for at, v in enumerate(wanted(i))]
        assert list(zip(*row, strict=True)) == cells + [(padding, 0, 0)] * (len(row[0]) - len(cells))
    return rows


@pytest.mark.parametrize(
    ("room", "truncate"), [(30, False), (47, False), (200, False), (16, True), (16, "left")]
)
def test_whole_records_are_packed_by_best_fit(cli: Cli, data: Path, room: int, truncate: Any) -> None:
    tensors = {
        "a": {**SEQUENCE, "pad": {"value": -100, "truncate": truncate}, "dtype": "int32"},
        "b": {**SEQUENCE, "output": False},
    }
    root = cli.mount(
        data, {"shuffle": True, "batch_size": 9, "pack": {"length": room, "whole": True}, "tensors": tensors}
    )
    cut = {i: a[-room:] if truncate == "left" else a[:room] for i, a in values("a").items()}
    first, second, reseeded = (
        check_packed(root / view, epoch, "a", "", cut.get, -100)
        for view, epoch in [("all", 0), ("all", 5), ("all@seed=1", 0)]
    )
    assert sorted(i for row in first for i in row) == [i for i in cut if cut[i]]
    model = best_fit([len(a) for a in cut.values()], room)
    assert sorted(sum(len(cut[i]) for i in row) for row in first) == sorted(map(sum, model))
    assert first != second and sorted(first) == sorted(second) != sorted(reseeded)
    assert info(root / "all")["padding"] == pytest.approx(
        1 - sum(map(sum, model)) / room / len(model), abs=1e-6
    )


def test_pairs_have_a_length_each(cli: Cli, data: Path) -> None:
    pack = {"length": {"a": 64, "b": 26}, "whole": True}
    view = (
        cli.mount(
            data, {"shuffle": True, "batch_size": 9, "pack": pack, "tensors": {"a": SEQUENCE, "b": SEQUENCE}}
        )
        / "all"
    )
    rows = check_packed(view, 1, "a", "a.", values("a").get)
    check_packed(view, 1, "b", "b.", values("b").get)
    assert sorted(i for row in rows for i in row) == [
        i for i, a in values("a").items() if a or values("b")[i]
    ]
    assert info(view)["padding"] < 0.06


def test_a_record_that_is_too_long_to_pack_is_bad(cli: Cli, data: Path) -> None:
    spec = {"pack": {"length": 29, "whole": True}, "tensors": {"a": SEQUENCE}}
    assert "its length, 30, is past the 29 of `pack`; `pad: {truncate: true}` would cut it" in cli.refusal(
        data, spec
    )
    skipped = info(cli.export(data, {**spec, "on_error": "skip"}) / "all")["skipped"]
    assert skipped == sum(len(a) == 30 for a in values("a").values())


def test_bad_records_that_are_known_at_the_start_are_named(cli: Cli, data: Path) -> None:
    count = sum(len(a) == 30 for a in values("a").values())
    spec: dict[str, Any] = {"pack": {"length": 29, "whole": True}, "tensors": {"a": SEQUENCE}}
    for _ in ("made", "stored"):
        warning = cli.run("warm", data, "--no-cache", *cli.spec_flags(spec)).stderr
        assert f"has {count} bad records, whose batches will fail" in warning and "its length, 30" in warning
    spec = {"pack": 5000, "tensors": {"a": SEQUENCE, "longer": {"concat": [{"value": 1}, "a"]}}}
    warning = cli.run("warm", data, "--no-cache", *cli.spec_flags(spec)).stderr
    assert "no batch: 600 of its 600 records are bad. The first: a.tfrecord" in warning


@pytest.mark.parametrize("lengths", [(40, 1), (1, 40)])
def test_records_that_are_sorted_by_length_are_packed(
    cli: Cli, source: Path, lengths: tuple[int, int]
) -> None:
    lists = [[i] * lengths[i // 5000] for i in range(10_000)]
    write_examples(source / "a.tfrecord", ({"a": a} for a in lists))
    view = cli.mount(source, {"pack": 100, "tensors": {"a": SEQUENCE}}) / "all"
    assert np.array_equal(column(view, "a").ravel(), np.concatenate(lists))


def test_many_records_are_packed_in_the_order_of_their_shuffle(cli: Cli, source: Path) -> None:
    """So many that each epoch's lengths are summed by several threads, and ahead of need."""
    (source / "a.tfrecord").write_bytes(frame(example({"a": [n] * n}) for n in (1, 5, 2)) * 100_000)
    views = {"plain": {}, "packed": {"pack": 64, "batch_size": 1000}}
    spec = {"shuffle": True, "batch_size": 50_000, "tensors": {"a": SEQUENCE}, "views": views}
    root = cli.mount(source, spec, "--threads", 3)
    for epoch in (0, 1, 9):
        assert np.array_equal(column(root / "packed", "a", epoch).ravel(), column(root / "plain", "a", epoch))


@pytest.mark.parametrize("flags", [[], ["--no-cache"]])
def test_a_long_record_is_decoded_once_for_all_its_rows(cli: Cli, source: Path, flags: list[str]) -> None:
    tokens = np.random.default_rng(0).integers(0, 60000, (2, 100_000), dtype=np.uint16)
    write_examples(source / "a.tfrecord", ({"x": row.tobytes()} for row in tokens))
    x = {"steps": [{"decode_raw": "uint16"}, {"add": 1}], "dtype": "int32"}
    root = cli.mount(source, {"pack": 500, "batch_size": 4, "tensors": {"x": x}}, "--threads", 1, *flags)
    assert np.array_equal(column(root / "all", "x").ravel(), tokens.ravel() + 1)
    assert stats(root)["records_decoded"] <= 8


@pytest.mark.parametrize(("by", "multiple"), [("a", 1), (["a", "b"], 1), ("a", 8)])
def test_max_values_bounds_rows_times_longest(cli: Cli, data: Path, by: Any, multiple: int) -> None:
    padded = {**SEQUENCE, "pad": {"multiple": multiple}}
    spec = {
        "batch_size": 20,
        "bucket": {"by": by, "max_values": 100},
        "tensors": {**ID, "a": padded, "b": padded},
    }
    root = cli.mount(data, spec)
    first, second, reseeded = (
        read_epoch(root / folder) for folder in ("all/epoch-0", "all/epoch-1", "all@seed=1/epoch-0")
    )
    assert sorted(i for batch in first for i in batch["id"]) == list(range(1, 601))
    short = 0
    for batch in first:
        widest = max(batch[name].shape[1] for name in np.atleast_1d(by))
        assert len(batch["id"]) * widest <= 100 and len(batch["id"]) <= 20
        short += len(batch["id"]) < min(20, 100 // max(widest, 1))
        assert [row[:n].tolist() for row, n in zip(batch["a"], batch["a.lengths"], strict=True)] == [
            values("a")[i] for i in batch["id"]
        ]
    assert short <= 1
    ids = [[batch["id"].tolist() for batch in epoch] for epoch in (first, second, reseeded)]
    assert ids[0] != ids[1] and sorted(ids[0]) == sorted(ids[1]) != sorted(ids[2])
    assert info(root / "all")["tensors"]["id"]["shape"] == [-1] and info(root / "all")["batches"] == len(
        first
    )


def test_ranks_are_evened_out_under_max_values(cli: Cli, data: Path) -> None:
    import feedfs

    spec = {"last_batch": "pad", "bucket": {"by": "a", "max_values": 900}, "tensors": {**ID, "a": SEQUENCE}}
    for root in (cli.mount(data, spec), cli.export(data, spec)):
        world = len(batch_files(root / "all/epoch-0")) - 1
        ranks = [
            [
                {k: v.tolist() for k, v in b.items()}
                for b in feedfs.Loader(root / "all", rank=r, world_size=world)
            ]
            for r in range(world)
        ]
        assert {len(batches) for batches in ranks} == {2}
        assert sorted(i for batches in ranks for batch in batches for i in batch["id"]) == list(range(1, 601))
        assert ranks[1][1] == {"id": [], "a": [], "a.offsets": [0], "valid": []}


@pytest.mark.parametrize("keys", [{"balance": "label"}, {"echo": 2}, {"unroll": "b"}])
def test_a_window_of_any_rows_is_sorted_by_length(cli: Cli, data: Path, keys: dict[str, Any]) -> None:
    tensors = {**ID, "label": {}, "a": SEQUENCE, "b": SEQUENCE}
    views = {"plain": {}, "sorted": {"bucket": {"by": ["a", "b"], "window": 5}}}
    root = cli.mount(data, {"shuffle": True, "batch_size": 20, "tensors": tensors, "views": views, **keys})
    plain, found = (column(root / view, "id", 1).tolist() for view in views)
    length = {i: max(len(a), len(values("b")[i])) for i, a in values("a").items()}
    for at in range(0, len(plain) - 99, 100):
        window = sorted(plain[at : at + 100], key=length.__getitem__)
        assert sorted(found[k : k + 20] for k in range(at, at + 100, 20)) == sorted(
            window[k : k + 20] for k in range(0, 100, 20)
        )


WHOLE = {"length": 64, "whole": True}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"filter": {"tensor": "a", "in": 1}}, '"a" has a list'),
        ({"filter": {"tensor": "id", "in": "x"}}, '"id" holds int64 values, and "x" is not one'),
        ({"filter": {"tensor": "lang", "min": 1}}, "`min` and `max` are for numbers"),
        ({"filter": {"tensor": "id", "min": 2, "max": 1}}, "'min' is above 'max'"),
        ({"filter": {"tensor": "a", "min": 1, "max_length": 2}}, "by length, for a sequence, or by value"),
        (
            {"balance": {"by": "label", "weights": {"0": 1, "7": 1}}},
            'no weight for the value -1 that "label" has in record',
        ),
        ({"balance": {"by": "label", "weights": {"3": 1}}}, "has a weight for 3, but no kept record"),
        ({"balance": {"by": "label", "weights": {"7": 1, "7.0": 1}}}, "has two weights"),
        ({"balance": {"by": "label", "weights": {"0": -1}}}, "the weight of '0' must be a finite number"),
        ({"balance": {"by": "label", "weights": {"0": 1}, "power": 1}}, "'power' or 'weights'"),
        ({"balance": "label", "pack": 8}, "no one value for 'balance'"),
        ({"balance": "label", "shuffle": {"window": 9}}, "cannot keep reads together"),
        ({"balance": "label", "bucket": {"by": "a", "max_values": 99}}, "give other rows each epoch"),
        ({"echo": 2, "bucket": {"by": "a", "max_values": 99}}, "no room for 'echo'"),
        ({"bucket": {"by": "a", "max_values": 99, "window": 2}}, "remove 'window'"),
        ({"rows": 5}, "there is neither"),
        ({"pack": {"length": {"a": 4}}}, "add 'whole: true'"),
        ({"pack": {"length": {"id": 4}, "whole": True}}, "needs a length for 'a' too"),
        ({"pack": WHOLE, "shuffle": {"window": 9}}, "cannot keep reads together"),
        ({"pack": WHOLE, "tensors": {"a": {**SEQUENCE, "pad": 8}}}, "'pad' takes only 'value'"),
        ({"pack": WHOLE, "tensors": {"a": SEQUENCE, **ID}}, "`output: false` keeps one out of the batch"),
        (
            {
                "pack": WHOLE,
                "tensors": {n: {"from": "a", **SEQUENCE, "pad": {"truncate": n}} for n in ("left", "right")},
            },
            "truncated at opposite ends",
        ),
    ],
)
def test_wrong_specs(cli: Cli, data: Path, keys: dict[str, Any], words: str) -> None:
    tensors = {"a": SEQUENCE} | {name: {"output": False} for name in ("id", "label", "lang")}
    assert words in cli.refusal(data, {"tensors": tensors, **keys}, status=2)


def test_a_bad_record_fails_only_its_own_batches_under_balance(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{}] + [{"label": 1 + i % 2} for i in range(40)])
    view = cli.mount(source, {"batch_size": 4, "balance": "label", "tensors": {"label": {}}}) / "all"
    assert [c["value"] for c in info(view)["classes"]] == [1, 2]
    first, *others = batch_files(view / "epoch-0")
    with pytest.raises(OSError, match="Input/output"):
        first.read_bytes()
    assert all(path.read_bytes() for path in others)
