"""`slice`, `take` and `unroll`, against plain Python."""

import itertools
import random
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support.batch import batch_files, epoch_rows
from support.cli import Cli, stats
from support.media import encode, noise
from support.rows import column, info, origins
from support.tfrecord import bytes_list, int64_list, sequence_example, write_examples, write_records

LENGTHS = [1, 2, 3, 5, 8, 13, 4]

# Each kind of list: its keys, what its items are, and a blank one.
KINDS: dict[str, tuple[dict[str, Any], Any, Any]] = {
    "numbers": ({"shape": [-1]}, lambda r, i: 100 * r + i + 1, 0),
    "pairs": ({"shape": [-1, 2]}, lambda r, i: [r + 1, i + 1], [0, 0]),
    "strings": ({"shape": [-1]}, lambda r, i: [r + 65] * (i % 3) + [i + 48], []),
    "lists": ({"feature_list": True, "shape": [-1]}, lambda r, i: [r, i][: (r + i) % 3], []),
    "nested": (
        {"feature_list": True, "shape": [-1]},
        lambda r, i: [[97 + i] * k for k in range((r + i) % 3)],
        [],
    ),
}


def items(kind: str, record: int) -> list[Any]:
    return [KINDS[kind][1](record, i) for i in range(LENGTHS[record])]


@pytest.fixture(scope="module")
def lists(module_cli: Cli) -> Path:
    def record(r: int) -> bytes:
        context = {
            "numbers": items("numbers", r),
            "pairs": list(itertools.chain(*items("pairs", r))),
            "strings": [bytes(item) for item in items("strings", r)],
            "id": r,
        }
        nested = [bytes_list(map(bytes, item)) for item in items("nested", r)]
        return sequence_example(context, {"lists": map(int64_list, items("lists", r)), "nested": nested})

    return write_records(module_cli.scratch / "source/a.tfrecord", map(record, range(len(LENGTHS)))).parent


def tensor(kind: str, *steps: Any, **keys: Any) -> dict[str, Any]:
    return {"from": kind, **KINDS[kind][0], "steps": list(steps), **keys}


def places(take: dict[str, Any], length: int, step: int = 0) -> list[int]:
    count, stride, at = take.get("count", 1), take.get("stride", 1), take.get("at", "step")
    if at == "spread":
        return [take.get("start", 0) + i * (length - 1) // max(count - 1, 1) for i in range(count)]
    place = {"first": 0, "center": (length - (count - 1) * stride - 1) // 2, "step": step}[at]
    return [place + take.get("start", 0) + i * stride for i in range(count)]


def taken(kind: str, record: int, take: dict[str, Any], step: int = 0) -> tuple[Any, Any]:
    """The values and their marks."""
    all_items = items(kind, record)
    wanted = places(take, len(all_items), step)
    valid = [0 <= place < len(all_items) for place in wanted]
    values = [
        all_items[min(max(place, 0), len(all_items) - 1)]
        if real or take.get("edge") != "zero"
        else KINDS[kind][2]
        for place, real in zip(wanted, valid, strict=True)
    ]
    return (values, valid) if "count" in take else (values[0], valid[0])


def random_take(rng: random.Random, at: str) -> dict[str, Any]:
    take = {"at": at, "start": rng.randint(-3, 3), "edge": rng.choice(["repeat", "zero"])}
    count = {"count": rng.randint(1, 7)} if rng.random() < 0.8 else {}
    return take | count | ({} if at == "spread" else {"stride": rng.randint(1, 3)})


def test_slice_is_pythons(cli: Cli, lists: Path) -> None:
    rng, ends = random.Random(1), [None, 0, 1, -1, 3, -4, 20, -20, 2**40]
    cases = [
        (kind, [rng.choice(ends), rng.choice(ends), rng.choice([None, 1, 2, -1, -3])])
        for kind in [*KINDS] * 20
    ]
    tensors = {f"t{i}": tensor(kind, {"slice": bounds}) for i, (kind, bounds) in enumerate(cases)}
    root = cli.mount(lists, {"batch_size": 3, "tensors": tensors})
    for epoch, (i, (kind, bounds)) in zip(itertools.cycle([0, 1]), enumerate(cases)):
        expected = [items(kind, r)[slice(*bounds)] for r in range(len(LENGTHS))]
        assert epoch_rows(root / f"all/epoch-{epoch}", f"t{i}") == expected, (kind, bounds)


def test_take_at_fixed_places(cli: Cli, lists: Path) -> None:
    rng = random.Random(2)
    cases = [(kind, random_take(rng, at)) for kind in [*KINDS] * 6 for at in ("first", "center", "spread")]
    tensors = {f"t{i}": tensor(kind, {"take": take}) for i, (kind, take) in enumerate(cases)}
    root = cli.mount(lists, {"tensors": tensors})
    for epoch, (i, (kind, take)) in zip(itertools.cycle([0, 1]), enumerate(cases)):
        found = [epoch_rows(root / f"all/epoch-{epoch}", f"t{i}{suffix}") for suffix in ("", ".valid")]
        assert list(zip(*found, strict=True)) == [taken(kind, r, take) for r in range(len(LENGTHS))], (
            kind,
            take,
        )


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize(
    ("keys", "flags"),
    [({}, ["--no-cache"]), ({"shuffle": True}, []), ({"shuffle": {"window": 8}, "on_error": "skip"}, [])],
)
def test_each_step_is_a_row(
    cli: Cli, lists: Path, stride: int, keys: dict[str, Any], flags: list[str]
) -> None:
    rng = random.Random(3)
    cases = [(kind, random_take(rng, "step")) for kind in ["numbers", "pairs"] * 8]
    tensors = {f"t{i}": tensor(kind, {"take": take}) for i, (kind, take) in enumerate(cases)}
    tensors["word"] = tensor("strings", {"take": {"start": 1, "edge": "zero"}}, "decode_raw", pad=4)
    tensors["whole"] = tensor("lists")
    spec = {"batch_size": 5, "unroll": {"tensor": "word", "stride": stride}, "tensors": tensors, **keys}
    view = cli.mount(lists, spec, *flags) / "all"
    every = [(r, step) for r, length in enumerate(LENGTHS) for step in range(0, length, stride)]
    assert info(view)["rows"] == len(every)
    for epoch in range(2):
        rows = [(origin["record"], origin["step"]) for (origin,) in origins(view, epoch)]
        assert sorted(rows) == every and (rows != every) == bool(keys)
        folder = view / f"epoch-{epoch}"
        for i, (kind, take) in enumerate(cases):
            found = zip(epoch_rows(folder, f"t{i}"), epoch_rows(folder, f"t{i}.valid"), strict=True)
            assert list(found) == [taken(kind, r, take, step) for r, step in rows]
        words = [taken("strings", r, {"start": 1, "edge": "zero"}, step)[0] for r, step in rows]
        assert epoch_rows(folder, "word") == [(word + [0] * 4)[:4] for word in words]
        assert epoch_rows(folder, "whole") == [items("lists", r) for r, _ in rows]


def test_marks_follow_later_steps_that_select(cli: Cli, lists: Path) -> None:
    steps = [
        {"take": {"count": 4, "start": -1}},
        {"add": 1},
        {"slice": [None, None, -1]},
        {"take": {"count": 5}},
    ]
    view = cli.export(lists, {"tensors": {"x": tensor("numbers", *steps)}}) / "all"
    assert column(view, "x")[1].tolist() == [103, 103, 102, 102, 102]
    assert column(view, "x.valid")[1].tolist() == [False, True, True, False, False]


def test_random_takes_are_even_and_can_be_kept_together(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"x": list(range(12))}] * 2000 + [{"x": [0, 1]}])
    clip = {"from": "x", "shape": [-1], "steps": [{"take": {"count": 3, "stride": 2, "at": "random"}}]}
    longer = {**clip, "steps": [{"take": {"count": 9, "at": "random", "edge": "zero"}}], "draws_like": "clip"}
    spec = {"batch_size": 4096, "tensors": {"clip": clip, "other": clip, "longer": longer}}
    assert cli.run("check", source, *cli.spec_flags(spec)).stderr.count("warning") == 0
    view = cli.mount(source, spec) / "all"
    clips, starts = column(view, "clip"), column(view, "clip")[:-1, 0]
    assert np.array_equal(clips[:-1], starts[:, None] + [0, 2, 4]) and clips[-1].tolist() == [0, 1, 1]
    assert np.bincount(starts).size == 8 and np.bincount(starts).min() > 190
    assert np.array_equal(column(view, "longer")[:, 0], clips[:, 0])
    assert np.array_equal(column(view, "longer.valid")[:-1].sum(1), np.minimum(12 - starts, 9))
    for others in (column(view, "other"), column(view, "clip", 1)):
        assert (others[:-1, 0] == starts).mean() < 0.2
    assert info(view)["augmented"]


def test_lists_of_two_lengths_cannot_share_a_draw(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"x": [1] * 9, "y": [1] * 8}])
    take = {"shape": [-1], "steps": [{"take": {"count": 2, "at": "random"}}]}
    spec = {"tensors": {"x": take, "y": {**take, "draws_like": "x"}}}
    assert (
        'picks from 8 items, and that of "x" from 9' in cli.run("check", source, *cli.spec_flags(spec)).stderr
    )


def frame(record: int, step: int) -> Any:
    return noise(6, 8, 3, seed=10 * record + step)


def write_clips(source: Path, lengths: list[int], broken: tuple[int, int] | None = None) -> Path:
    def frames(r: int) -> list[bytes]:
        return [b"junk" if (r, i) == broken else encode(frame(r, i)) for i in range(lengths[r])]

    write_examples(source / "a.tfrecord", ({"png": bytes_list(frames(r))} for r in range(len(lengths))))
    return source


@pytest.mark.parametrize("flags", [[], ["--no-cache"]])
def test_frames_past_an_end_are_zero_once_decoded(cli: Cli, source: Path, flags: list[str]) -> None:
    write_clips(source, [3, 0, 1, 4])
    take = {"take": {"count": 3, "start": -1, "edge": "zero"}}
    ending = [{"center_crop": 4}, {"normalize": {"mean": 1}}]
    tensors = {
        "early": {"from": "png", "shape": [-1], "steps": [take, "decode_image", *ending]},
        "late": {"from": "png", "shape": [-1], "steps": ["decode_image", take, *ending]},
        "one": {"from": "png", "shape": [-1], "steps": ["take", "decode_image"], "layout": "chw"},
    }
    view = cli.mount(source, {"unroll": "early", "shuffle": True, "tensors": tensors}, *flags) / "all"
    assert info(view)["rows"] == 8
    for epoch in range(3):
        found = zip(origins(view, epoch), *(column(view, name, epoch) for name in tensors), strict=True)
        for (origin,), early, late, one in found:
            r, step = origin["record"], origin["step"]
            window = [frame(r, i) * (0 <= i < [3, 0, 1, 4][r]) for i in (max(step - 1, 0), step, step + 1)]
            window[0] = window[0] * (step > 0)
            assert np.array_equal(early, np.array(window)[:, 1:5, 2:6] - 1.0) and np.array_equal(late, early)
            assert np.array_equal(one, frame(r, step).transpose(2, 0, 1))


def pictures_decoded(root: Path) -> int:
    jpegs = stats(root)["jpeg"]
    return int(jpegs["in_order"] + jpegs["from_entry_points"] + jpegs["by_libjpeg"])


def camera(record: int, step: int, name: str) -> bytes:
    return encode(noise(24, 32, 3, seed=1000 * record + 10 * step + len(name)), "JPEG")


@pytest.fixture
def episodes(source: Path) -> Path:
    """`wrist` has one frame more than there are steps, and `id` 1 is a record without any."""
    for shard, lengths in enumerate([[5, 0, 3], [2], [4, 6]]):
        rows = (
            {
                "id": r,
                "top": bytes_list(camera(r, i, "top") for i in range(length)),
                "wrist": bytes_list(camera(r, i, "wrist") for i in range(length + 1)),
            }
            for r, length in enumerate(lengths, 10 * shard)
        )
        write_examples(source / f"{shard}.tfrecord", rows)
    return source


def cameras(top: Any, wrist: Any, size: int = 12, **keys: Any) -> dict[str, Any]:
    steps = ["decode_image", {"resize": {"size": size}}, {"random_crop": 8}, {"scale": 0.5}]
    tensors = {
        name: {"shape": [-1], "steps": [{"take": take}, *steps]}
        for name, take in (("top", top), ("wrist", wrist))
    }
    return {"unroll": "top", "shuffle": True, "batch_size": 3, "tensors": {"id": {}, **tensors}, **keys}


def test_cached_frames_serve_only_where_they_are_right(cli: Cli, episodes: Path) -> None:
    """Each spec meets the cache that those before it have left."""
    for spec in [
        cameras({"start": -1, "count": 2}, {"count": 3, "edge": "zero"}),
        cameras({"start": -2, "count": 3, "edge": "zero"}, {"start": 1}),
        cameras({}, {}, size=13),
        cameras({}, {}, filter={"tensor": "id", "not_in": [0, 20]}),
        cameras({"count": 2, "stride": 2}, {}, unroll={"tensor": "wrist", "stride": 2}, files="[12].*"),
    ]:
        cached, plain = (cli.mount(episodes, spec, *flags) for flags in ([], ["--no-cache"]))
        for epoch in range(3):
            files = (
                [path.read_bytes() for path in batch_files(root / f"all/epoch-{epoch}")]
                for root in (cached, plain)
            )
            assert next(files) == next(files)
        cli.unmount(cached)


@pytest.mark.parametrize("warms", [False, True])
def test_a_frame_is_decoded_once_for_all_its_rows(cli: Cli, episodes: Path, warms: bool) -> None:
    spec = cameras({"start": -1, "count": 2}, {})
    if warms:
        assert "5 of 5" in cli.run("warm", episodes, *cli.spec_flags(spec)).stdout
    else:
        cli.export(episodes, spec)
    root = cli.mount(episodes, cameras({"count": 4}, {"start": -1}))
    assert len(column(root / "all", "top", 5)) == 20
    assert pictures_decoded(root) == 0
    root = cli.mount(episodes, spec, "--no-cache")
    assert len(column(root / "all", "top")) == 20 and pictures_decoded(root) >= 60


def test_only_the_items_taken_are_decoded_but_skip_judges_all(cli: Cli, source: Path) -> None:
    write_clips(source, [9] * 3, broken=(1, 7))

    def spec(at: str, **keys: Any) -> dict[str, Any]:
        steps = [{"take": {"count": 2, "at": at}}, "decode_image", "random_flip"]
        return {"tensors": {"png": {"shape": [-1], "steps": steps}}, "max_skipped": 1, **keys}

    assert info(cli.export(source, spec("first", on_error="skip")) / "all")["skipped"] == 0
    for at, keys in [("random", {}), ("step", {"unroll": "png"})]:
        assert info(cli.export(source, spec(at, on_error="skip", **keys)) / "all")["skipped"] == 1
        assert "record 1" in cli.run("check", source, *cli.spec_flags(spec(at, **keys)), status=1).stdout


def test_a_record_is_read_once_for_all_its_rows(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"x": list(range(500))}] * 3)
    spec = {"batch_size": 50, "unroll": "x", "tensors": {"x": {"shape": [-1], "steps": [{"take": 2}]}}}
    for shuffle, flags in [(False, ["--no-cache"]), (True, []), ({"window": 900}, ["--no-cache"])]:
        root = cli.mount(source, {**spec, "shuffle": shuffle}, "--threads", 1, *flags)
        assert sorted(column(root / "all", "x")[:, 0]) == sorted(list(range(500)) * 3)
        assert stats(root)["records_decoded"] <= 12  # prefetch runs on into the next epoch


def test_a_filter_can_leave_out_what_take_would_fail_on(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"s": bytes_list(["ab"] * n)} for n in (1, 0, 2)])
    tensors = {"s": {"shape": [-1], "output": False}, "first": {"from_tensor": "s", "steps": ["take"]}}
    assert "the list is empty" in cli.refusal(source, {"tensors": tensors})
    spec = {"tensors": tensors, "filter": [{"tensor": "s", "min_length": 1}]}
    assert epoch_rows(cli.export(source, spec) / "all/epoch-0", "first") == [[97, 98]] * 2


@pytest.mark.parametrize(
    ("x", "keys", "words"),
    [
        (tensor("numbers", {"take": {"at": "step"}}), {}, "'at: step' is for a view with 'unroll'"),
        (tensor("numbers", {"take": {"count": 2, "at": "spread", "stride": 2}}), {}, "remove 'stride'"),
        (tensor("numbers", {"take": {"start": 0.5}}), {}, "'start' must be a whole number"),
        (tensor("numbers", {"slice": [0, 1, 0]}), {}, "a STEP that is not 0"),
        (tensor("numbers", {"take": 2}, {"slice": [2, None]}), {}, "leaves nothing of a first axis of 2"),
        (tensor("lists", {"take": {"count": 2, "at": "random"}}), {}, "depends on which items `take` picks"),
        (tensor("numbers", {"take": 4}, {"take": 2}), {"unroll": "x"}, "only one `take`"),
        (
            tensor("strings", {"take": {"count": 2, "edge": "zero"}}, {"slice": [1, 2]}),
            {},
            "put the decoding before",
        ),
        ({"from": "id", "steps": [{"take": 2}]}, {}, "gets one number; try `shape: [-1]`"),
        ({"from": "id"}, {"unroll": "x"}, "`unroll` needs a tensor with an axis of steps"),
        (tensor("numbers"), {"unroll": "x", "pack": 4}, "'unroll' makes several rows"),
        (
            tensor("numbers", "take"),
            {"unroll": "x", "filter": {"tensor": "x", "min": 0}},
            "differs from row to row",
        ),
    ],
)
def test_wrong_specs(cli: Cli, lists: Path, x: dict[str, Any], keys: dict[str, Any], words: str) -> None:
    assert words in cli.refusal(lists, {"tensors": {"x": x}, **keys}, status=2)
