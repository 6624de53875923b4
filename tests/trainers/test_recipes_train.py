"""Models learn from the recipes' batches, and the frameworks agree with them."""

import json
import random
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import tensorflow as tf
import torch
import transformers

import feedfs
from feedfs.huggingface import Trainer
from support import CHECKOUT
from support.batch import epoch_rows
from support.cli import Cli
from support.manual import blocks
from support.recipes import RECIPES, shrunk
from support.tfrecord import bytes_list, int64_list, write_examples

pytestmark = pytest.mark.filterwarnings("ignore")
SCRIPT = str(RECIPES / "train_language_model.py")
VOCABULARY, BOS, EOS, IGNORED = 20, 1, 2, -100
SMALL: dict[str, dict[str, object]] = {
    "pretrain": {"2048": 32, "9_000_000": 400, "1_000_000": 80},
    "finetune": {"4096": 32, "0.98": 0.8},
}


def counting(rng: random.Random, longest: int = 16) -> list[int]:
    """Each token but the first follows from the one before."""
    start = rng.randrange(VOCABULARY)
    return [3 + (start + i) % (VOCABULARY - 3) for i in range(rng.randint(2, longest))]


@pytest.fixture(autouse=True)
def one_thread() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.fixture
def examples(source: Path) -> list[dict[str, list[int]]]:
    """Written to `source`. A prompt is noise, which a model could not learn."""
    rng = random.Random(0)
    found = [
        {"prompt": rng.choices(range(3, VOCABULARY), k=rng.randint(1, 8)), "response": counting(rng)}
        for _ in range(100)
    ]
    write_examples(source / "0.tfrecord", found)
    return found


def arguments(folder: Path, **keywords: Any) -> Any:
    usual = {"save_strategy": "no", "use_cpu": True, "report_to": [], "disable_tqdm": True}
    return transformers.TrainingArguments(folder / "out", **usual | {"learning_rate": 1e-2} | keywords)


def tiny_model(kind: str = "llama") -> Any:
    """Its weights are large, so that what a token attends to shows in the loss."""
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.5}
    own = {"llama": {"intermediate_size": 16}, "gpt2": {"bos_token_id": BOS, "eos_token_id": EOS}}[kind]
    config = transformers.AutoConfig.for_model(kind, vocab_size=VOCABULARY, **sizes, **own)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def snippet(word: str) -> str:
    (text,) = (text for _, text in blocks(CHECKOUT / "docs/recipes.md", "python") if word in text)
    return text


@pytest.mark.parametrize("recipe", ["pretrain", "finetune"])
def test_the_script_learns(
    source: Path, recipe: str, request: pytest.FixtureRequest, monkeypatch: Any, capsys: Any
) -> None:
    rng = random.Random(0)
    if recipe == "finetune":
        request.getfixturevalue("examples")
    else:
        for name in "web", "code", "books":
            write_examples(source / name / "0.tfrecord", ({"tokens": counting(rng)} for _ in range(200)))
    spec = shrunk(recipe, source.parent, SMALL[recipe])
    flags = ["--vocabulary", str(VOCABULARY), "--steps", "80"]
    monkeypatch.setattr(sys, "argv", [SCRIPT, str(source), str(spec), *flags])
    runpy.run_path(SCRIPT, run_name="__main__")
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    # First tokens and ends are random: a loss near 0 would mean that the model sees its targets.
    assert len(losses) == 80 and losses[0] > 2.5 and 0.2 < np.mean(losses[-10:]) < 0.8


@pytest.mark.usefixtures("examples")
def test_the_scripts_model_keeps_segments_apart(source: Path) -> None:
    model = runpy.run_path(SCRIPT)["Model"](VOCABULARY, 32)
    spec = shrunk("finetune", source.parent, SMALL["finetune"])
    batch = next(iter(feedfs.Loader.from_source(source, "train", spec, framework="torch")))
    logits, segments = model(batch), batch["segment_ids"]
    assert segments.max() > 1 and logits.isfinite().all()
    for row in range(len(segments)):
        for segment in range(1, segments[row].max() + 1):
            ids = batch["input_ids"][row, own := segments[row] == segment][None]
            alone = {"input_ids": ids, "segment_ids": ids * 0, "positions": torch.arange(ids.shape[1])[None]}
            torch.testing.assert_close(logits[row, own], model(alone)[0], atol=1e-4, rtol=0)


def loss_unpacked(model: Any, examples: list[dict[str, list[int]]]) -> float:
    """The mean over the responses' tokens, with each example run by itself."""
    losses = []
    for each in examples:
        ids = torch.tensor([BOS, *each["prompt"], *each["response"], EOS])
        with torch.no_grad():
            logits = model.eval()(ids[None]).logits[0]
        losses += torch.nn.functional.cross_entropy(logits[:-1], ids[1:], reduction="none")[
            len(each["prompt"]) :
        ]
    return float(np.mean(losses))


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_the_hugging_face_snippet(cli: Cli, source: Path, examples: list[Any], kind: str) -> None:
    root = cli.mount(source, shrunk("finetune", cli.scratch, SMALL["finetune"]))
    model = tiny_model(kind)
    before = loss_unpacked(model, examples)
    names = {"feedfs": feedfs, "root": root, "model": model, "arguments": arguments(cli.scratch)}
    exec(snippet("Trainer"), names)
    assert loss_unpacked(model, examples) < 0.8 * before

    origins = json.loads((root / "validation@batch_size=100/epoch-0/00000000.origins.json").read_text())
    held_out = [examples[origin["record"]] for origin in origins]
    assert origins[-1]["row"] + 1 < len(held_out)
    whole = feedfs.Loader(root / "validation@batch_size=100", framework="torch", transform=names["packed"])
    packed = names["trainer"].evaluate(whole)["eval_loss"]
    assert packed == pytest.approx(loss_unpacked(model, held_out), rel=1e-5)


class Spy(torch.nn.Module):
    """Notes the rows that its attention mask leaves. Its loss is their mean length."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.seen: list[list[list[int]]] = []

    def forward(self, input_ids: Any, attention_mask: Any, labels: Any) -> dict[str, Any]:
        self.seen.append(
            [ids[mask == 1].tolist() for ids, mask in zip(input_ids, attention_mask, strict=True)]
        )
        lengths = attention_mask.sum(1)
        return {"loss": 0 * self.weight + lengths.float().mean(), "logits": lengths}


def responses(source: Path, side: str, **keys: Any) -> feedfs.Loader:
    tensors = {
        "input_ids": {"from": "response", "shape": [-1], "pad": {"side": side}},
        "label": {"from": "@record"},
    }
    return feedfs.Loader.from_source(source, spec={"tensors": tensors, **keys}, framework="torch")


def test_the_attention_mask_follows_left_padding(source: Path, examples: list[Any]) -> None:
    loader = responses(source, "left", batch_size=8, last_batch="pad")
    ids = next(iter(loader))["input_ids"]
    assert ids[:, -1].all() and not ids[:, 0].all()
    Trainer(model := Spy(), arguments(source.parent)).predict(loader)
    assert [row for batch in model.seen for row in batch] == [each["response"] for each in examples]


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_trainer_under_a_budget_of_tokens(source: Path, examples: list[Any], side: str) -> None:
    loader = responses(
        source, side, batch_size=16, shuffle=True, bucket={"by": "input_ids", "max_values": 60}
    )
    rows = [each["response"] for each in examples]
    trainer = Trainer(model := Spy(), arguments(source.parent, num_train_epochs=2), train_dataset=loader)
    trainer.train()
    epochs = model.seen[: len(model.seen) // 2], model.seen[len(model.seen) // 2 :]
    assert epochs[0] != epochs[1] and len({len(batch) for batch in epochs[0]}) > 3
    for epoch in epochs:
        assert sorted(row for batch in epoch for row in batch) == sorted(rows)

    found = trainer.predict(loader)
    assert sorted(zip(found.label_ids, found.predictions, strict=True)) == list(enumerate(map(len, rows)))
    assert trainer.evaluate(loader)["eval_loss"] == pytest.approx(np.mean([len(row) for row in rows]))


def test_the_masks_of_the_page() -> None:
    segments = torch.tensor([[1, 1, 2, 0]])
    query = torch.zeros(1, 1, 4, 1)  # so each place gets the mean of what it sees
    names: dict[str, Any] = {"torch": torch, "batch": {"segment_ids": segments}, "query": query, "key": query}
    exec(snippet("tril"), names := names | {"value": torch.tensor([2.0, 4, 8, 16]).view(1, 1, 4, 1)})
    assert names["out"].flatten().tolist() == [2, 3, 8, 16]

    batch = {"decoder_ids.segment_ids": segments, "encoder_ids.segment_ids": torch.tensor([[1, 2, 2]])}
    exec(snippet("decoder_ids"), names := {"batch": batch})
    assert names["sees"].int().tolist() == [[[1, 0, 0], [1, 0, 0], [0, 1, 1], [0, 0, 0]]]


WORDS = ["", "a", "de", "語", "a\0b", "7", "x" * 20, "y" * 70]
NUMBERS = [0, 1, 7, -1, -7, 2**31, 2**63 - 1, -(2**63)]


def crossed(columns: list[list[list[Any]]], kinds: str, buckets: int) -> Any:
    ragged = [
        tf.ragged.constant(column, tf.string if kind == "s" else tf.int64, ragged_rank=1)
        for column, kind in zip(columns, kinds, strict=True)
    ]
    return tf.RaggedTensor.from_sparse(
        tf.sparse.cross_hashed([r.to_sparse() for r in ragged], buckets)
    ).to_list()


@pytest.mark.parametrize("kinds", ["ss", "ii", "si", "is", "sis"])
@pytest.mark.parametrize("multivalued", [False, True])
def test_cross_equals_tensorflows(cli: Cli, source: Path, kinds: str, multivalued: bool) -> None:
    """`kinds` has a letter for each feature: strings or integers."""
    rng = random.Random(0)
    counts = [0, 1, 2, 3] if multivalued else [1]
    columns: list[list[list[Any]]] = [
        [rng.choices([*WORDS] if kind == "s" else [*NUMBERS], k=rng.choice(counts)) for _ in range(100)]
        for kind in kinds
    ]
    names = [f"f{i}" for i in range(len(kinds))]
    records = (
        {
            name: bytes_list(column[row]) if kind == "s" else int64_list(column[row])
            for name, kind, column in zip(names, kinds, columns, strict=True)
            if column[row] or row % 2  # both empty and absent
        }
        for row in range(100)
    )
    write_examples(source / "0.tfrecord", records)
    sizes = [1, 1000, 2**62 + 1]
    tensors = {f"x{n}": {"from": names, "shape": [-1] * multivalued, "steps": [{"cross": n}]} for n in sizes}
    folder = cli.export(source, {"tensors": tensors}) / "all/epoch-0"
    for buckets in sizes:
        found = epoch_rows(folder, f"x{buckets}")
        assert (found if multivalued else [[each] for each in found]) == crossed(columns, kinds, buckets)


def test_the_jagged_arrays_hold_tensorflows_ids(source: Path) -> None:
    bags: dict[str, list[list[Any]]] = {
        "user": [["u"], [], ["v"]],
        "item": [[5], [-6], []],
        "history": [[], list(range(60)), [5, 5]],
        "country": [["de"], ["fr"], []],
        "tags": [["new", "red"], ["red"], ["big"]],
    }
    dense = {"clicked": 0, "price": 1.0, "age_days": 1, "past_clicks": 1}
    write_examples(source / "test/0.tfrecord", (dense | {k: v[i] for k, v in bags.items()} for i in range(3)))
    (batch,) = feedfs.Loader.from_source(source, "test", RECIPES / "dlrm.yaml", framework="torch")
    found = runpy.run_path(str(RECIPES / "jagged.py"))["jagged"](batch)

    expected = [
        tf.strings.to_hash_bucket_fast(tf.constant(list(map(str, bag[-50:])), tf.string), size)
        .numpy()
        .tolist()
        for name, size in (("user", 10**7), ("item", 10**6), ("history", 10**6))
        for bag in bags[name]
    ] + crossed([bags["country"], bags["tags"]], "ss", 10**5)
    assert found["keys"] == ["user", "item", "history", "country_x_tags"]
    assert [part.tolist() for part in found["values"].split(found["lengths"].tolist())] == expected
