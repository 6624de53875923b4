"""The Loader's contract: routes, ranks, resuming, transforms and errors."""

import json
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest

import feedfs
from support.batch import batch_files, read_batch, read_epoch
from support.cli import Cli
from support.client import count_threads, eventually, ids
from support.tfrecord import bytes_list, int64_list, write_examples

RECORDS = 51  # in fives: 10 batches and a short one
TYPES = ["bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "float16", "float64"]
SPEC: dict[str, Any] = {
    "batch_size": 5,
    "seed": 2**63 + 7,
    "shuffle": True,
    "tensors": {
        "id": {},
        "half": {"from": "id", "dtype": "bfloat16"},
        "padded": {"from": "tokens", "shape": [-1], "pad": {"to": "longest", "multiple": 4, "value": 9}},
        "ragged": {"from": "tokens", "shape": [-1]},
        'wörds "😀"': {"from": "words", "shape": [-1]},
        "pair": {"shape": [2]},
        **{name: {"from": "bit", "dtype": name} for name in TYPES},
    },
    "views": {policy: {"last_batch": policy} for policy in ("keep", "drop", "pad")},
}


@pytest.fixture(scope="module")
def data(module_cli: Cli) -> Path:
    rows = (
        {
            "id": i,
            "bit": i % 2,
            "tokens": int64_list(range(i % 7)),
            "words": bytes_list(["w" * i] * (i % 3)),
            "pair": ["a", "b" * i],
        }
        for i in range(RECORDS)
    )
    return write_examples(module_cli.scratch / "source/train-0.tfrecord", rows).parent


@pytest.fixture(scope="module")
def root(module_cli: Cli, data: Path) -> Path:
    return module_cli.mount(data, SPEC)


@pytest.fixture(scope="module")
def exported(module_cli: Cli, data: Path) -> Path:
    return module_cli.export(data, SPEC)


def assert_same(found: Any, expected: Any) -> None:
    found = list(found)
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert list(ours) == sorted(theirs)
        for name, array in ours.items():
            assert (name, array.dtype, array.shape) == (name, theirs[name].dtype, theirs[name].shape)
            assert array.tobytes() == theirs[name].tobytes()
            assert array.flags.aligned and array.flags.writeable


@pytest.mark.parametrize("view", ["keep", "drop", "pad"])
@pytest.mark.parametrize(("rank", "world_size"), [(0, 1), (0, 4), (3, 4), (12, 13)])
def test_every_route_gives_the_files_tensors(
    data: Path, root: Path, exported: Path, view: str, rank: int, world_size: int
) -> None:
    folder = root / view / f"epoch-0/rank-{rank}-of-{world_size}"
    expected = read_epoch(folder)
    place: dict[str, Any] = {"rank": rank, "world_size": world_size, "uneven": True}
    loaders = [
        feedfs.Loader(root / view, **place),
        feedfs.Loader(exported / view, **place),
        feedfs.Loader.from_source(data, view, SPEC, **place),
    ]
    assert [loader.route for loader in loaders] == ["handoff", "files", "handoff"]
    assert_same(map(feedfs.load, batch_files(folder)), expected)
    for loader in loaders:
        assert len(loader) == len(expected)
        assert loader.info == json.loads((root / view / "info.json").read_text())
        assert_same(loader, expected)


def test_handoff_opens_no_file(root: Path) -> None:
    loader = feedfs.Loader(root / "keep")
    before = loader.stats()
    assert len(list(loader)) == 11
    after = loader.stats()
    assert (after["opens"] - before["opens"], after["handoffs"] - before["handoffs"]) == (0, 11)


def test_epochs_and_changed_keys(data: Path, root: Path, tmp_path: Path) -> None:
    name = "keep@batch_size=7,seed=3"
    (tmp_path / "link").symlink_to(root / name)
    for loader in (
        feedfs.Loader(tmp_path / "link"),
        feedfs.Loader.from_source(data, name, SPEC),
        feedfs.Loader.from_source(data, "keep", SPEC, batch_size=7, seed=3, threads=1, memory="64M"),
    ):
        for epoch in (4, 0, 0, 2**32 - 1):
            loader.set_epoch(epoch)
            assert_same(loader, read_epoch(root / name / f"epoch-{epoch}"))


def test_iterators_are_independent(root: Path) -> None:
    loader = feedfs.Loader(root / "keep")
    pairs = list(zip(loader, loader, strict=True))
    assert ids(pair[0] for pair in pairs) == ids(pair[1] for pair in pairs) == ids(loader)


def test_bfloat16_needs_only_ml_dtypes(root: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    batch = next(iter(feedfs.Loader(root / "keep")))
    assert batch["half"].dtype == ml_dtypes.bfloat16
    assert batch["half"].astype(int).tolist() == batch["id"].tolist()
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ImportError, match=r"'half'.*pip install ml_dtypes"):
        next(iter(feedfs.Loader(root / "keep")))


def test_no_framework_is_imported(data: Path, tmp_path: Path) -> None:
    frameworks = ["torch", "jax", "tensorflow", "ml_dtypes"]
    for name in frameworks:
        (tmp_path / f"{name}.py").write_text("raise SystemExit(f'{__name__} was imported')")
    code = "import feedfs, sys; list(feedfs.Loader.from_source(sys.argv[1], spec={'tensors': {'id': {}}}))"
    subprocess.run([sys.executable, "-c", code, data], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"RANK": "1", "WORLD_SIZE": "2", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "5"}, (1, 2)),
        ({"OMPI_COMM_WORLD_RANK": "2", "OMPI_COMM_WORLD_SIZE": "3"}, (2, 3)),
        ({"SLURM_PROCID": "4", "SLURM_STEP_NUM_TASKS": "5"}, (4, 5)),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}, (0, 1)),  # sbatch without srun
    ],
)
def test_the_launcher_sets_the_rank(
    root: Path, monkeypatch: pytest.MonkeyPatch, variables: dict[str, str], expected: tuple[int, int]
) -> None:
    from_driver = pickle.dumps(feedfs.Loader(root / "drop"))
    placed = pickle.dumps(feedfs.Loader(root / "drop", rank=0, world_size=1))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for loader in (feedfs.Loader(root / "drop"), pickle.loads(from_driver)):
        assert (loader.rank, loader.world_size) == expected
    assert pickle.loads(placed).world_size == 1


def test_unequal_steps_are_refused(root: Path) -> None:
    with pytest.raises(feedfs.UsageError, match=r"6 steps and others 5.*uneven=True"):
        feedfs.Loader(root / "keep", rank=0, world_size=2)
    state = feedfs.Loader(root / "keep").state_dict(steps=1)
    with pytest.raises(feedfs.UsageError, match="10 batches"):
        feedfs.Loader(root / "keep", rank=0, world_size=11).load_state_dict(state)


@pytest.mark.parametrize(
    ("view", "counts"), [("drop", [1, 1, 1, 1]), ("pad", [2] * 4), ("keep", [2, 2, 2, 1])]
)
def test_two_ranks_resume_as_four(root: Path, view: str, counts: list[int]) -> None:
    states = []
    for rank in range(2):
        loader = feedfs.Loader(root / view, rank=rank, world_size=2, uneven=True)
        loader.set_epoch(3)
        batches = iter(loader)
        next(batches), next(batches)
        states.append(json.loads(json.dumps(loader.state_dict())))
    assert states[0] == states[1]
    assert (states[0]["epoch"], states[0]["batch"]) == (3, 4)

    padding = [[0] * 5]
    epoch = ids(read_epoch(root / view / "epoch-3")) + padding
    for rank, count in enumerate(counts):
        loader = feedfs.Loader(root / view, rank=rank, world_size=4, uneven=True)
        loader.load_state_dict(states[0])
        loader.set_epoch(loader.epoch)
        assert loader.state_dict() == states[0]
        next(iter(loader))  # a look at one batch does not lose the position
        assert len(loader) == count
        assert ids(loader) == epoch[4 + rank :: 4][:count]
        assert ids(loader) == ids(read_epoch(root / view / f"epoch-3/rank-{rank}-of-4"))


def test_a_finished_epoch_resumes_as_finished(root: Path, exported: Path) -> None:
    loader, later = feedfs.Loader(root / "pad", rank=1, world_size=4), feedfs.Loader(exported / "pad")
    list(loader)
    later.load_state_dict(loader.state_dict())
    assert (len(later), list(later)) == (0, [])


@pytest.mark.parametrize("view", ["keep", "drop", "pad"])
@pytest.mark.parametrize(("start", "world_size"), [(0, 4), (0, 13), (4, 3), (10, 2)])
def test_all_ranks_have_one_state(root: Path, view: str, start: int, world_size: int) -> None:
    during, after = [], []
    for rank in range(world_size):
        loader = feedfs.Loader(root / view, rank=rank, world_size=world_size, uneven=True)
        loader.load_state_dict(loader.state_dict() | {"batch": start})
        during.append([loader.state_dict() for _ in loader])
        after.append(loader.state_dict())
    assert during == [during[0][: len(states)] for states in during]
    assert after == [after[0]] * world_size
    loader.load_state_dict(after[-1])
    assert len(loader) == 0


def test_another_epoch_starts_at_its_beginning(root: Path) -> None:
    loader = feedfs.Loader(root / "keep")
    stale = iter(loader)
    loader.load_state_dict(loader.state_dict(steps=9))
    loader.set_epoch(1)
    next(stale)
    assert (len(loader), loader.state_dict()["batch"]) == (11, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": "feedfs-loader-2"}, "format"), ({"batch": 12}, "from 0 to 11"), ({"epoch": "1"}, "epoch")],
)
def test_a_wrong_state_is_refused(root: Path, change: dict[str, Any], message: str) -> None:
    loader = feedfs.Loader(root / "keep")
    with pytest.raises(feedfs.UsageError, match=message):
        loader.load_state_dict(loader.state_dict() | change)


def test_another_views_state_is_refused(root: Path) -> None:
    with pytest.raises(feedfs.UsageError, match="fingerprint"):
        feedfs.Loader(root / "keep").load_state_dict(feedfs.Loader(root / "keep@seed=1").state_dict())


def draw(batch: feedfs.Batch, rng: np.random.Generator) -> tuple[list[int], float]:
    value = rng.random()
    time.sleep(value / 200)
    return batch["id"].tolist(), value


def test_a_transform_depends_only_on_the_batch(root: Path) -> None:
    threads = count_threads()
    loader = feedfs.Loader(root / "drop", transform=draw)
    alone = list(loader)
    assert [found for found, _ in alone] == ids(read_epoch(root / "drop/epoch-0"))
    assert list(feedfs.Loader(root / "drop", transform=draw, workers=4)) == alone
    assert list(feedfs.Loader(root / "drop", transform=draw, workers=2, rank=1, world_size=2)) == alone[1::2]
    loader.set_epoch(1)
    others = [*loader, *feedfs.Loader(root / "drop@seed=1", transform=draw)]
    assert len({value for _, value in alone + others}) == 30

    ahead = feedfs.Loader(root / "drop", transform=draw, workers=4)
    next(iter(ahead))
    assert ahead.state_dict()["batch"] == 1
    assert eventually(lambda: count_threads() <= threads)


def test_a_transforms_exception_arrives(root: Path) -> None:
    with pytest.raises(KeyError, match="nothing"):
        list(feedfs.Loader(root / "drop", transform=lambda batch, _: batch["nothing"], workers=2))


def test_a_bad_record_is_named_on_every_route(cli: Cli, source: Path) -> None:
    write_examples(source / "train-0.tfrecord", ({"id": [i, i] if i == 7 else i} for i in range(12)))
    spec = {"batch_size": 2, "tensors": {"id": {}}}
    root = cli.mount(source, spec)
    message = r"train-0\.tfrecord.*record 7"
    for loader in (
        feedfs.Loader(root / "all"),
        feedfs.Loader.from_source(source, spec=spec),
        feedfs.Loader(root / "all", transform=lambda batch, _: batch, workers=3),
    ):
        seen = []
        with pytest.raises(feedfs.DataError, match=message):
            for batch in loader:
                seen += batch["id"].tolist()
        assert seen == [0, 1, 2, 3, 4, 5]
        loader.load_state_dict(loader.state_dict() | {"batch": 4})
        assert ids(loader) == [[8, 9], [10, 11]]
    for path in (
        "all/epoch-1/00000003",
        "all@seed=5/epoch-2/rank-1-of-2/00000001",
        "all@batch_size=4/epoch-3/00000001",
    ):
        with pytest.raises(feedfs.DataError, match=message):
            feedfs.load(root / f"{path}.safetensors")


def test_a_damaged_export_is_refused(exported: Path, tmp_path: Path) -> None:
    view = Path(shutil.copytree(exported / "keep", tmp_path / "keep"))
    first, second = batch_files(view / "epoch-0")[:2]
    whole, loader = first.read_bytes(), feedfs.Loader(view)
    assert read_batch(first).metadata["batch"] == "0"
    for contents, message in [
        (whole[:-1], "cut short"),
        (b"", "empty"),
        (b"<html>" * 9, "not a batch file"),
        (second.read_bytes(), "holds batch 1 of epoch 0"),
    ]:
        first.unlink()
        first.write_bytes(contents)
        with pytest.raises(feedfs.DataError, match=f"{first}: .*{message}"):
            list(loader)
    loader.set_epoch(1)
    with pytest.raises(feedfs.UsageError, match="feedfs export --epoch 1"):
        list(loader)


def test_an_export_that_is_replaced_is_noticed(cli: Cli, data: Path, exported: Path, tmp_path: Path) -> None:
    view = Path(shutil.copytree(exported / "keep", tmp_path / "keep"))
    between_passes, within_a_pass = feedfs.Loader(view), iter(feedfs.Loader(view))
    expected = ids(between_passes)
    next(within_a_pass)

    shutil.rmtree(view)
    shutil.copytree(exported / "keep", view)
    assert ids(between_passes) == expected

    shutil.rmtree(view)
    shutil.copytree(cli.export(data, SPEC | {"seed": 1}) / "keep", view)
    for batches in (iter(between_passes), within_a_pass):
        with pytest.raises(feedfs.ReadError, match="has changed"):
            next(batches)


def test_wrong_arguments_are_explained(data: Path, root: Path) -> None:
    with pytest.raises(OSError, match="expected a view's folder"):
        feedfs.Loader(root)
    with pytest.raises(feedfs.SpecError, match="shufle"):
        feedfs.Loader.from_source(data, spec={"shufle": True})
    with pytest.raises(feedfs.UsageError, match="name one: keep, drop, pad"):
        feedfs.Loader.from_source(data, spec=SPEC)
    with pytest.raises(ValueError, match="nowhere"):
        feedfs.Loader.from_source(data, "nowhere", SPEC)
    with pytest.raises(feedfs.UsageError, match="512M"):
        feedfs.Loader.from_source(data, "keep", SPEC, memory="plenty")
    wrong: list[dict[str, Any]] = [
        {"rank": 1},
        {"rank": 2, "world_size": 2},
        {"framework": "tf"},
        {"workers": -1},
    ]
    for keywords in wrong:
        with pytest.raises(feedfs.UsageError, match=next(iter(keywords))):
            feedfs.Loader(root / "drop", **keywords)
    with pytest.raises(feedfs.UsageError, match="epoch"):
        feedfs.Loader(root / "drop").set_epoch(-1)


def test_a_pickled_source_uses_the_same_engine_while_it_lives(data: Path) -> None:
    with feedfs.Loader.from_source(data, "keep", SPEC) as loader:
        early, late = (pickle.loads(pickle.dumps(loader)) for _ in range(2))
        expected = ids(early)
        assert loader.stats()["handoffs"] == 11
        batch = next(iter(loader))
    assert batch["id"].tolist() == expected[0]
    with pytest.raises(feedfs.UsageError, match="closed"):
        list(loader)
    assert ids(late) == expected
    assert late.stats()["handoffs"] == 11
