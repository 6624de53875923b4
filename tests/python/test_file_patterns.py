"""Braces and sharded names under `files`."""

import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pytest

from support.batch import epoch_rows
from support.cli import Cli
from support.tfrecord import write_examples


def write(source: Path, names: Iterable[str]) -> None:
    """Each shard has one record, which holds its name."""
    for name in names:
        write_examples(source / name, [{"name": name}])


def shards(stem: str, total: int, ending: str = "") -> list[str]:
    return [f"{stem}-{index:05}-of-{total:05}{ending}" for index in range(total)]


def spec(files: str) -> dict[str, Any]:
    return {"files": files, "tensors": {"name": {}}}


def picked(cli: Cli, source: Path, files: str) -> list[str]:
    return [
        bytes(row).decode() for row in epoch_rows(cli.export(source, spec(files)) / "all/epoch-0", "name")
    ]


def refusal(cli: Cli, source: Path, files: str) -> str:
    return cli.refusal(source, spec(files), status=2)


@pytest.mark.parametrize(
    "pattern",
    [
        "day-{01,02}/a",
        "day-{02,01,02}/{a,b}",
        "{day-01/a,day-0[23]/b,s1*}",
        "{s{1,2{,0}},day-{01..03}/{a,b}}",
        "*/{a,b}",
        "s{8..11}",
        "s{008..011}",
        "s{8..011}",
        "s{0..20..5}",
        "s{20..1..7}",
        "s{0,1}{0..2}{0..1}",
        "s{7..7}",
        "{x}{1,2}",
        "{s1,a\\,b,\\{x\\}1}",
        "{un{1,2}",
    ],
)
def test_braces_pick_what_bash_does(cli: Cli, source: Path, pattern: str) -> None:
    write(source, [f"day-0{day}/{name}" for day in (1, 2, 3) for name in "abc"])
    write(
        source,
        [f"s{n}" for n in range(21)] + [f"s{n:03}" for n in (*range(22), 100, 101, 110, 111, 120, 121)],
    )
    write(source, ["{x}1", "{x}2", "a,b", "{un1", "{un2"])
    names = subprocess.check_output(
        ["bash", "-c", f"printf '%s\\n' {pattern}"], cwd=source, text=True
    ).split()
    assert picked(cli, source, pattern) == sorted(set(names))


def test_alternatives_may_be_folders_sets_and_absolute(cli: Cli, source: Path) -> None:
    write(source, ["a/x", "a/y/z", "b/x", "c/x", *shards("t", 2)])
    assert picked(cli, source, f"{source}/{{a,c,t@2}}") == ["a/x", "a/y/z", "c/x", *shards("t", 2)]


def test_what_matches_as_written_is_not_expanded(cli: Cli, source: Path) -> None:
    write(source, ["{a,b}", "a", "b", "d{1..2}/x", "d1/x", "d2/x", "t@2", "t@x", *shards("t", 2)])
    assert picked(cli, source, "{a,b}") == ["{a,b}"]
    assert picked(cli, source, "d{1..2}") == picked(cli, source, "*{1..2}/*") == ["d{1..2}/x"]
    assert picked(cli, source, "t@2") == picked(cli, source, "?@2") == ["t@2"]
    assert picked(cli, source, "t@*") == ["t@2", "t@x"]


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("s{1..4}", '"s3", an alternative of "s{1..4}", matches no TFRecord file'),
        ("{s1,z*}", '"z*", an alternative of'),
        ("{s1,*.tmp}", "left out: s3.tmp (unfinished)"),
        ("{s1,s2,}", "has an empty alternative"),
        ("{s1,../source/s2}", "leads outside"),
        ("s{1,2", '"s{1,2" matches no TFRecord file'),
        ("s{1..2..0}", '"s{1..2..0}" matches no TFRecord file'),
        ("s{0..1000000}", "more than 1000000 alternatives"),
        ("s{1..999999999999999999}{1..999999999999999999}", "more than 1000000 alternatives"),
        ("{a,b}" * 800, "more than 1000000 alternatives"),
        ("{a," * 1000 + "}" * 1000, "has an empty alternative"),
        ("{s1,s2}" * 600, "longer than any path"),
    ],
    ids=lambda value: value[:20],
)
def test_wrong_braces_are_refused(cli: Cli, source: Path, pattern: str, words: str) -> None:
    write(source, ["s1", "s2", "s3.tmp", "s4"])
    assert words in refusal(cli, source, pattern)


def test_too_many_comparisons_are_refused(cli: Cli, source: Path) -> None:
    write(source, [f"d/s{n}" for n in range(200)])
    assert "compared with more than 100000000 names" in refusal(cli, source, "*/s{1..1000000}")


def test_a_gap_under_an_alternative_gets_the_warning(cli: Cli, source: Path) -> None:
    write(source, [*shards("a/t", 3)[:2], *shards("b/t", 3)])

    def warnings(files: str) -> str:
        return cli.run("check", source, *cli.spec_flags(spec(files))).stderr

    assert "a/t-00002-of-00003 is missing" in warnings("{a,b}/t-*")
    assert "is missing" not in warnings("{a,b}/t-{00000..00001}-of-*")


def test_sharded_names_pick_whole_sets(cli: Cli, source: Path) -> None:
    tfds, beam = shards("mnist-train.tfrecord", 3), shards("out/t", 2, ".tfrecord.gz")
    parts, odd = [*shards("p1/t", 2), *shards("p2/t", 3)], shards("d[1]/t", 1)
    others = [
        *shards("out/t", 2),
        *shards("out/t-20240", 2, ".tfrecord.gz"),
        *shards("mnist-train.tfrecord", 4),
    ]
    write(source, [*tfds, *beam, *parts, *odd, *others, *shards("d1/t", 1), shards("p3/_temporary/t", 3)[0]])
    assert picked(cli, source, "mnist-train.tfrecord@3") == tfds
    assert picked(cli, source, "./out/t@2.tfrecord.gz") == picked(cli, source, "out/t@*.*.gz") == beam
    assert picked(cli, source, "p?/**/t@*") == parts
    assert picked(cli, source, "**/t@3") == parts[2:]
    assert picked(cli, source, "d[1]/t@1") == odd


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("a/t@4.rec", "needs a/t-00002-of-00004.rec, which is missing"),
        ("a/t@*.rec", "has 3 of the 4 shards"),
        ("*/t@4.rec", "needs a/t-00002-of-00004.rec"),
        ("last@2", "needs last-00001-of-00002"),
        ("b/t@8.rec", "needs b/t-00000-of-00008.rec and the rest of that set"),
        ("b/t@999999999.rec", "it holds b/t-00003-of-00004.rec"),
        ("two@*", "fits two sets"),
        ("none@*", "matches no TFRecord file"),
        ("two@0", "matches no TFRecord file"),
    ],
)
def test_a_set_that_is_not_whole_is_refused(cli: Cli, source: Path, pattern: str, words: str) -> None:
    write(source, [*shards("a/t", 4, ".rec"), *shards("b/t", 4, ".rec"), shards("last", 2)[0]])
    write(source, [*shards("two", 1), *shards("two", 2)])
    (source / "a/t-00002-of-00004.rec").rename(source / "a/t-00002-of-00004.rec.tmp")
    assert words in refusal(cli, source, pattern)


def test_a_member_that_is_no_tfrecord_is_not_left_out(cli: Cli, source: Path) -> None:
    write(source, shards("t", 2, ".txt"))
    (source / "t-00001-of-00002.txt").write_text("some words about the data\n")
    assert "t-00001-of-00002.txt: not a TFRecord" in cli.refusal(source, spec("t@2.txt"))
