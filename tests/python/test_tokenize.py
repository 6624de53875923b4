"""tokenize against the sentencepiece package."""

import ctypes.util
import itertools
import json
import random
import subprocess
import sys
import zlib
from pathlib import Path
from typing import Any

import pytest

import feedfs
from support.batch import epoch_rows, read_epoch
from support.cli import Cli, stats
from support.media import feed_many, source_of, spec_of
from support.peak import MIB, named_minimum, run_bounded
from support.tfrecord import field, sequence_example, write_examples, write_records
from support.tokens import sentences, train_model, write_model

STEP = {"tokenize": "m.model"}
TEXTS = sentences(120, seed=1)
ODD = [
    b"",
    b" ",
    b"  ka   to ",
    b"ka\0to",
    b"\0",
    b"\xff\xfeka\xc3",
    b"\xed\xa0\x80",
    b"\xc0\x80",
    b"ka\r\n\tto",
]
ODD += [text.encode() for text in ("ｋａ ﬁ ㌖ ﷺ", "e\u0301 🙂🙂", "<s>ka</s><unk>", "▁ka▁", "\ufeffka")]


@pytest.fixture
def reference(cli: Cli) -> Any:
    """Of m.model, which lies beside the specs."""
    return write_model(cli.scratch / "m.model")


def rows_of(root: Path, epoch: int = 0) -> list[Any]:
    return epoch_rows(root / f"all/epoch-{epoch}", "x")


@pytest.mark.parametrize("kind", ["unigram", "bpe", "char", "word"])
def test_ids_equal_the_packages_on_many_threads(cli: Cli, kind: str) -> None:
    reference = write_model(cli.scratch / "m.model", kind, user_defined_symbols="<sep>")
    rng = random.Random(0)
    texts = [
        *ODD,
        b"ka<sep>to",
        *(rng.randbytes(size) for size in range(60)),
        *(text.encode() for text in TEXTS),
    ]
    root = cli.export(source_of(cli, texts), {**spec_of(STEP), "batch_size": 8}, "--threads", 8)
    assert rows_of(root) == [reference.encode(text) for text in texts]
    assert read_epoch(root / "all/epoch-0")[0]["x"].dtype == "int64"


def test_each_string_of_a_list_gets_its_ids(cli: Cli, reference: Any, source: Path) -> None:
    lists = [TEXTS[:3], [""], ["", TEXTS[3]], TEXTS[4:9]]
    batch = feed_many(cli, lists, {"x": {"shape": [-1], "steps": [STEP], "dtype": "int16"}})
    assert batch.rows("x") == [reference.encode(texts) for texts in lists]

    steps = [lists, [], lists[:1]]
    write_records(source / "a.tfrecord", (sequence_example({}, {"x": each}) for each in steps))
    root = cli.export(source, spec_of(STEP, shape=[-1], feature_list=True))
    assert rows_of(root) == [[reference.encode(texts) for texts in each] for each in steps]


def test_filter_and_pad_see_true_lengths_after_inflate(cli: Cli, reference: Any) -> None:
    spec = spec_of("inflate", STEP, {"add": 1}, pad={"to": 30, "value": -1})
    spec["filter"] = [{"tensor": "x", "min_length": 10, "max_length": 30}]
    root = cli.export(source_of(cli, [zlib.compress(text.encode()) for text in TEXTS]), spec)
    kept = [ids for ids in reference.encode(TEXTS) if 10 <= len(ids) <= 30]
    assert 0 < len(kept) < len(TEXTS)
    assert rows_of(root) == [[each + 1 for each in ids] + [-1] * (30 - len(ids)) for ids in kept]


def test_pack_joins_the_ids(cli: Cli, reference: Any) -> None:
    rows = rows_of(cli.export(source_of(cli, TEXTS), {**spec_of(STEP), "pack": 50, "batch_size": 4}))
    joined = list(itertools.chain(*reference.encode(TEXTS)))
    assert rows == [joined[at : at + 50] for at in range(0, len(joined) - 49, 50)]


def test_bucket_sorts_by_the_number_of_ids(cli: Cli, reference: Any) -> None:
    root = cli.export(source_of(cli, TEXTS), {**spec_of(STEP), "bucket": {"by": "x"}, "batch_size": 10})
    batches = sorted(sorted(map(len, batch.rows("x"))) for batch in read_epoch(root / "all/epoch-0"))
    assert list(itertools.chain(*batches)) == sorted(map(len, reference.encode(TEXTS)))


def test_a_second_epoch_decodes_nothing(cli: Cli, reference: Any) -> None:
    root = cli.mount(source_of(cli, TEXTS), spec_of(STEP))
    assert rows_of(root) == reference.encode(TEXTS)
    assert stats(root)["records_decoded"] == len(TEXTS)
    assert rows_of(root, epoch=1) == reference.encode(TEXTS)
    assert stats(root)["records_decoded"] == len(TEXTS)


def test_the_models_bytes_count_and_its_path_does_not(cli: Cli) -> None:
    source = source_of(cli, TEXTS)

    def fingerprint(name: str, kind: str) -> str:
        reference = write_model(cli.scratch / name, kind)
        root = cli.mount(source, spec_of({"tokenize": {"model": name}}))
        assert rows_of(root) == reference.encode(TEXTS)
        assert str(cli.scratch / name) in (root / "spec.yaml").read_text()
        info = json.loads((root / "all/info.json").read_text())
        cli.unmount(root)
        return str(info["fingerprint"])

    assert (
        fingerprint("a.model", "unigram")
        == fingerprint("b.model", "unigram")
        != fingerprint("a.model", "bpe")
    )


def test_vocab_keeps_to_a_filter_on_ids(cli: Cli, reference: Any, source: Path) -> None:
    write_examples(source / "a.tfrecord", ({"x": text, "id": i} for i, text in enumerate(TEXTS)))
    spec = {**spec_of(STEP), "filter": [{"tensor": "x", "max_length": 12}]}
    printed = cli.run("vocab", source, "--feature", "id", *cli.spec_flags(spec)).stdout
    kept = [i for i, ids in enumerate(reference.encode(TEXTS)) if len(ids) <= 12]
    assert sorted(map(int, printed.split())) == kept


@pytest.mark.parametrize("step", [STEP, {"tokenize": {"model": "m.model"}}])
def test_a_dict_names_its_model_from_the_working_directory(
    cli: Cli, reference: Any, step: Any, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(cli.scratch)
    (cli.scratch / "mnt").mkdir()
    with feedfs.mount(source_of(cli, TEXTS), cli.scratch / "mnt", spec=spec_of(step)):
        assert rows_of(cli.scratch / "mnt") == reference.encode(TEXTS)


def with_wild_rules(model: bytes) -> bytes:
    """A later normalizer_spec, whose trie has a root that points far outside."""
    trie = (0x7FFFFE00).to_bytes(4, "little") + bytes(1020)
    return model + field(3, field(2, len(trie).to_bytes(4, "little") + trie + b"x\0"))


def only_pieces(model: bytes) -> bytes:
    end = 0
    while model[end] == 0x0A:
        end += 2 + model[end + 1]
    return model[:end]


WRONG_FILES = {
    "is empty": lambda _: b"",
    "is JSON, such as a tokenizer.json": lambda _: b'{\n  "version": "1.0"}',
    "is text, such as a .vocab file": lambda _: "<unk>\t0\n▁ka\t-2.5\n".encode(),
    "is a Git LFS pointer": lambda _: b"version https://git-lfs.github.com/spec/v1\n",
    "cut or damaged": lambda model: model[:-9],
    "or is cut": only_pieces,
    "or damaged": with_wild_rules,
    "is no SentencePiece model": lambda model: model + field(1, field(1, b"<second unk>") + b"\x18\x02"),
}


@pytest.mark.parametrize("cause", WRONG_FILES)
def test_a_wrong_file_is_a_spec_error(cli: Cli, cause: str) -> None:
    (cli.scratch / "m.model").write_bytes(WRONG_FILES[cause](train_model()))
    (line,) = cli.refusal(source_of(cli, TEXTS), spec_of(STEP), status=2).splitlines()
    assert cause in line
    assert ".yaml:1: tensor 'x': tokenize: " in line
    assert str(cli.scratch / "m.model") in line


def test_other_spec_errors(cli: Cli, reference: Any) -> None:
    source = source_of(cli, TEXTS)
    with (cli.scratch / "huge").open("wb") as file:
        file.truncate(1 << 30)
    cases: list[tuple[list[Any], str]] = [
        ([STEP, {"tokenize": "absent"}], "No such file or directory; give the model's path"),
        ([{"tokenize": "huge"}], "larger than the limit of 64 MiB"),
        ([{"tokenize": "."}], "Is a directory"),
        (["tokenize"], "as in 'tokenize: {model: spiece.model}'"),
        ([{"tokenize": ["m.model"]}], "the name of a SentencePiece model file"),
        ([STEP, STEP], "it takes byte strings, and gets int64 numbers"),
    ]
    for steps, words in cases:
        assert words in cli.refusal(source, spec_of(*steps), status=2)
    assert "9 axes" in cli.refusal(source, spec_of(STEP, shape=[1] * 8), status=2)


def test_the_library_prints_nothing_of_a_failing_self_test(cli: Cli, reference: Any) -> None:
    (cli.scratch / "m.model").write_bytes(
        train_model() + field(4, field(1, field(1, b"ka") + field(2, b"no")))
    )
    result = cli.run("export", source_of(cli, TEXTS), cli.scratch / "out", *cli.spec_flags(spec_of(STEP)))
    assert "LOG(" not in result.stderr
    assert rows_of(cli.scratch / "out") == reference.encode(TEXTS)


def test_long_strings_keep_to_the_budget_and_are_not_skipped(cli: Cli, reference: Any) -> None:
    text = "o . " * 40_000
    spec = cli.spec_flags({**spec_of(STEP), "batch_size": 1, "on_error": "skip", "max_skipped": 1})
    command = ["export", source_of(cli, [text] * 8), cli.scratch / "out", *spec, "--threads", 2, "--no-cache"]
    refusal = run_bounded(32 * MIB, *command, status=1)
    assert "the record needs" in refusal
    run_bounded(named_minimum(refusal) // 3, *command)
    assert rows_of(cli.scratch / "out") == [reference.encode(text)] * 8


def test_a_string_past_the_limit_is_a_bad_record(cli: Cli, reference: Any) -> None:
    source = source_of(cli, [zlib.compress(bytes(64 * MIB + 1), 1)])
    assert "past the limit of 64 MiB" in cli.refusal(source, spec_of("inflate", STEP))


def test_a_programs_own_protobuf_gives_the_ids_or_an_error(cli: Cli, reference: Any) -> None:
    protobuf = ctypes.util.find_library("protobuf")
    if not protobuf:
        pytest.skip("there is no libprotobuf")
    program = f"""
import ctypes
ctypes.CDLL({protobuf!r}, ctypes.RTLD_GLOBAL)
import feedfs
try:
    with feedfs.Loader.from_source({str(source_of(cli, TEXTS[:1]))!r}, spec={spec_of(STEP)!r}) as loader:
        print(next(iter(loader))["x"].tolist())
except feedfs.Error as error:
    print(error)
"""
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=cli.scratch, capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == f"{reference.encode(TEXTS[0])}\n" or "beside the protobuf in" in result.stdout
