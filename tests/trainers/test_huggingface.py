"""feedfs.huggingface.Trainer trains, resumes and evaluates on the right rows."""

from pathlib import Path
from typing import Any

import pytest
import torch
import transformers

import feedfs
from feedfs.huggingface import Trainer
from support.trainers import expected, make, on_two_ranks, serve, write_source

pytestmark = pytest.mark.filterwarnings("ignore")
LABELLED = {"tensors": {"id": {}, "label": {"from": "id"}}, "shuffle": False}


class Recorder(torch.nn.Module):
    """Its loss is the mean of the ids, and its logits are the ids."""

    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.seen: list[list[int]] = []

    def forward(self, id: Any, labels: Any = None) -> dict[str, Any]:
        if self.training:
            self.seen.append(id.tolist())
        return {"loss": 0 * self.layer(torch.ones(1)).sum() + id.float().mean(), "logits": id[:, None]}


def arguments(data: Path, **keywords: Any) -> Any:
    usual = {"num_train_epochs": 3, "save_steps": 1, "use_cpu": True, "report_to": [], "disable_tqdm": True}
    return transformers.TrainingArguments(data.parent / "out", **usual | keywords)


def train(data: Path, loader: Any, step: int = 0, **keywords: Any) -> list[list[int]]:
    args = arguments(data, **{"save_strategy": "no" if step else "steps", **keywords})
    trainer = Trainer(model := Recorder(), args, train_dataset=loader, eval_dataset=loader)
    trainer.train(str(data.parent / f"out/checkpoint-{step}") if step else None)
    return model.seen


def check_evaluation(data: Path, policy: str, size: int, **keywords: Any) -> None:
    def metrics(found: Any, compute_result: bool = True) -> dict[str, Any]:
        rows.extend(found.label_ids.tolist())
        return {"rows": len(rows)} if compute_result else {}

    rows: list[int] = []
    loader = make(data, LABELLED | {"last_batch": policy}, batch_size=size)
    trainer = Trainer(
        Recorder(), arguments(data, **keywords), eval_dataset={"a": loader}, compute_metrics=metrics
    )
    results = trainer.evaluate()
    assert (rows, results["eval_a_rows"]) == (list(range(64)), 64)
    assert results["eval_a_loss"] == pytest.approx(31.5)
    assert trainer.predict(loader).predictions[:, 0].tolist() == list(range(64))


@pytest.fixture
def data(source: Path) -> Path:
    return write_source(source)


def train_resume_and_evaluate(data: Path, rank: int) -> None:
    whole = expected(data, 3, rank, 2)
    for step in (0, 8, 10):
        assert train(data, make(data), step, ddp_backend="gloo") == whole[step:]
        torch.distributed.barrier()
    check_evaluation(data, "pad", 5, ddp_backend="gloo")  # the last step is all padding on one rank
    check_evaluation(data, "keep", 7, ddp_backend="gloo")
    with pytest.raises(feedfs.UsageError, match="world size is 1, but the Trainer has 2"):
        train(data, make(data, rank=0, world_size=1), ddp_backend="gloo")


def test_two_ranks_and_then_one(data: Path) -> None:
    on_two_ranks(train_resume_and_evaluate, data)
    assert train(data, make(data), 10, gradient_accumulation_steps=2) == expected(data, 3)[20:]
    assert train(data, make(data, batch_size=8), 10) == expected(data, 3, batch_size=8)[10:]
    with pytest.raises(feedfs.UsageError, match=r"batch 4 of epoch 1.*gradient_accumulation_steps"):
        train(data, make(data), 10)


def test_resuming_reads_nothing_before_the_checkpoint(data: Path) -> None:
    keywords = {"gradient_accumulation_steps": 3, "restore_callback_states_from_checkpoint": True}
    whole = expected(data, 3)
    assert train(data, make(data).as_dataloader(), **keywords) == whole
    for step, done in (2, 6), (6, 16), (11, 31), (17, 47):
        loader = make(data)
        assert train(data, loader, step, **keywords) == whole[done:]
        assert loader.stats()["handoffs"] == len(whole) - done
    assert train(data, make(data), 8, eval_strategy="steps", eval_steps=2, **keywords) == whole[22:]
    assert train(data, make(data), 8, ignore_data_skip=True, **keywords)[:16] == whole[16:32]
    with pytest.raises(feedfs.UsageError, match="the seed differs"):
        train(data, make(data, seed=1), 2, **keywords)


@pytest.mark.parametrize("policy", ["pad", "keep"])
@pytest.mark.parametrize("by_batch", [False, True])
def test_each_record_is_evaluated_once(data: Path, policy: str, by_batch: bool) -> None:
    check_evaluation(data, policy, 5, batch_eval_metrics=by_batch)


@pytest.mark.parametrize(("policy", "size"), [("keep", 4), ("keep", 5), ("pad", 5)])
def test_a_transform_may_change_the_rows(data: Path, policy: str, size: int) -> None:
    def predict(*names: str) -> Any:
        def twice(batch: feedfs.Batch, _: Any) -> feedfs.Batch:
            return {name: batch[name].repeat_interleave(2) for name in names if name in batch}

        loader = make(data, LABELLED | {"last_batch": policy}, batch_size=size, transform=twice)
        return Trainer(Recorder(), arguments(data)).predict(loader)

    found = predict("id", "label", "valid")
    assert found.predictions[:, 0].tolist() == sorted(2 * list(range(64)))
    assert found.metrics["test_loss"] == pytest.approx(31.5)
    if policy == "pad":
        with pytest.raises(feedfs.UsageError, match="made 10 rows of 5, some of them padding"):
            predict("id", "label")


def test_a_real_model_does_not_attend_to_padding(data: Path) -> None:
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.BertForSequenceClassification(
        transformers.BertConfig(vocab_size=64, initializer_range=1.0, **sizes)
    )
    tensors = {"input_ids": {"from": "tokens", "shape": [-1], "pad": 6}}
    spec = {
        "tensors": tensors,
        "shuffle": False,
        "last_batch": "pad",
        "filter": [{"tensor": "input_ids", "min_length": 1}],
    }
    found = Trainer(model, arguments(data)).predict(make(data, spec)).predictions
    with torch.no_grad():
        alone = torch.cat([model(torch.tensor([[i] * (i % 3)])).logits for i in range(64) if i % 3])
    torch.testing.assert_close(torch.from_numpy(found), alone, atol=1e-4, rtol=0)


def test_other_data_sets_are_treated_as_usual(data: Path) -> None:
    seen = train(data, [{"id": i} for i in range(16)], save_strategy="no", eval_strategy="epoch")
    assert sorted(i for batch in seen for i in batch) == sorted(3 * list(range(16)))


def test_tensors_that_the_model_does_not_take_are_named(data: Path, caplog: pytest.LogCaptureFixture) -> None:
    loader = make(data, {"tensors": {"id": {}, "mask": {"from": "id"}}})
    train(data, loader, save_strategy="no", per_device_train_batch_size=32)
    assert caplog.text.count("does not see them: ['mask']") == 1
    assert "per_device_train_batch_size is ignored" in caplog.text


def test_what_would_go_wrong_is_refused(data: Path) -> None:
    for dataset in (make(data), make(data).as_dataloader()):
        plain = transformers.Trainer(Recorder(), arguments(data), train_dataset=dataset, eval_dataset=dataset)
        for run in (plain.train, plain.evaluate):
            with pytest.raises(feedfs.UsageError, match=r"feedfs\.huggingface\.Trainer"):
                run()
    for transform in (None, lambda batch, _: batch):
        with pytest.raises(feedfs.UsageError, match="last_batch: drop"):
            train(data, make(data, {"last_batch": "pad"}, transform=transform))
    with pytest.raises(feedfs.UsageError, match="framework='torch'"):
        train(data, make(data, framework="numpy"))
    with pytest.raises(feedfs.UsageError, match="data_collator would never see"):
        Trainer(Recorder(), arguments(data), train_dataset=make(data), data_collator=list).train()


if __name__ == "__main__":
    serve()
