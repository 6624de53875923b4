"""Specs, the files that they name, and TFDS's metadata, in a bucket."""

import json
from pathlib import Path

import pytest

from support.batch import contents
from support.cli import Cli
from support.proxy import error
from support.stores import Store
from support.tfrecord import write_examples
from support.tokens import sentences, write_model

SPEC = """
batch_size: 8
shuffle: true
tensors:
  color: {steps: [{lookup: "./words/my colors.txt"}]}
  text: {steps: [{tokenize: words/../tiny.model}]}
"""


@pytest.fixture
def folder(source: Path) -> Path:
    rows = [{"color": ["red", "blue", "gray"][at % 3], "text": text} for at, text in enumerate(sentences(20))]
    write_examples(source / "train-0.tfrecord", rows)
    (source / "words").mkdir()
    (source / "words/my colors.txt").write_text("blue\nred\n")
    write_model(source / "tiny.model")
    (source / "feedfs.yaml").write_text(SPEC)
    return source


def test_a_bucket_has_its_own_spec(cli: Cli, store: Store, folder: Path) -> None:
    address, expected = store.upload(folder), contents(cli.export(folder))
    assert contents(cli.export(address)) == expected
    assert sum(request.path.endswith("feedfs.yaml") for request in store.proxy.log) == 1

    shown = (cli.mount(address + "/") / "spec.yaml").read_text()
    assert f"{address}/words/my colors.txt" in shown and f"{address}/tiny.model" in shown
    assert contents(cli.export(folder, shown)) == expected
    assert contents(cli.export(folder, None, "--spec", f"{address}/feedfs.yaml")) == expected
    vocab = ["vocab", "--feature", "color", "--view", "all"]
    assert cli.run(*vocab, address).stdout == cli.run(*vocab, folder).stdout == "blue\nred\ngray\n"


def test_files_may_spell_out_the_source(cli: Cli, store: Store, folder: Path) -> None:
    address = store.upload(folder)
    tensors: dict[str, object] = {"color": {}}
    spelled = cli.export(address, {"files": f"{address}/train-*", "tensors": tensors})
    assert contents(spelled) == contents(cli.export(folder, {"tensors": tensors}))
    said = cli.refusal(folder, {"files": f"{address}/train-*", "tensors": tensors}, status=2)
    assert "a bucket is read as SOURCE" in said


def test_a_missing_file_is_the_specs_fault_and_a_refusal_is_not(cli: Cli, store: Store, folder: Path) -> None:
    (folder / "words/my colors.txt").unlink()
    address = store.upload(folder)
    said = cli.refusal(address, status=2)
    assert f"{address}/feedfs.yaml:5" in said and "my colors.txt" in said and "`feedfs vocab` writes" in said
    assert not [request for request in store.proxy.log if "colors" in request.path]
    assert "absent.yaml" in cli.refusal(folder, None, "--spec", f"{address}/absent.yaml", status=2)

    store.put(f"{address}/words/my colors.txt", b"red\n")
    store.proxy.script = lambda request: error(403, "AccessDenied") if "colors" in request.path else None
    assert "my colors.txt" in cli.refusal(address, status=1)


def test_a_recipe_takes_a_tokenizer_by_address(cli: Cli, store: Store, folder: Path) -> None:
    address, recipe = store.upload(folder), ["--recipe", "pretrain", "--text", "text", "--length", "16"]
    far = cli.run("infer", address, *recipe, "--tokenizer", f"{address}/tiny.model").stdout
    near = cli.run("infer", folder, *recipe, "--tokenizer", folder / "tiny.model").stdout
    assert f"{address}/tiny.model" in far
    assert contents(cli.export(address, far)) == contents(cli.export(folder, near))


def test_inference_reads_tfds_metadata(cli: Cli, store: Store, source: Path) -> None:
    grid = {"pythonClassName": "Tensor", "tensor": {"shape": {"dimensions": ["2", "2"]}, "dtype": "uint8"}}
    for name in ("described", "bare"):
        (source / name).mkdir()
        write_examples(source / name / "toy-train.tfrecord-00000-of-00001", [{name: [1, 2, 3, 255]}])
    top = {"pythonClassName": "FeaturesDict", "featuresDict": {"features": {"described": grid}}}
    (source / "described/features.json").write_text(json.dumps(top))
    address, expected = store.upload(source), cli.run("infer", source).stdout
    assert "[2, 2]" in expected and cli.run("infer", address).stdout == expected
    assert {request.path.rpartition("/")[2] for request in store.proxy.log if ".json" in request.path} == {
        "features.json"
    }

    one = "described/toy-train.tfrecord-00000-of-00001"
    assert cli.run("infer", f"{address}/{one}").stdout == cli.run("infer", source / one).stdout
    store.proxy.script = lambda request: error(400, "Odd") if "features.json" in request.path else None
    assert "features.json" in cli.run("infer", address, status=1).stderr
