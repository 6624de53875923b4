"""Lightning's Trainer gets each rank's batches of each epoch, and resumes exactly."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint, OnExceptionCheckpoint

import feedfs
from support import loopback
from support.trainers import BATCHES, expected, leave, make, run_job, write_source

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}


class Recorder(lightning.LightningModule):
    def __init__(self, estimates: bool = False, fatal_step: int = -1) -> None:
        super().__init__()
        self.layer, self.estimates, self.fatal_step = torch.nn.Linear(1, 1), estimates, fatal_step
        self.seen: list[Any] = []
        self.validated: list[list[int]] = []

    def training_step(self, batch: Any, number: int) -> Any:
        if len(self.seen) == self.fatal_step:
            raise ZeroDivisionError
        self.seen.append(
            [part["id"].tolist() for part in batch] if isinstance(batch, list) else batch["id"].tolist()
        )
        return self.layer(torch.ones(1)).sum()

    def validation_step(self, batch: Any, number: int) -> None:
        self.validated.append(batch["id"].tolist())

    def configure_optimizers(self) -> Any:
        if self.estimates:  # as a learning-rate schedule does
            assert self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), 0.0)


def fit(
    batches: Any, checkpoint: Path | None = None, model: Any = None, val: Any = None, **keywords: Any
) -> Any:
    keywords = {"max_epochs": 3, "enable_checkpointing": "callbacks" in keywords, **QUIET, **keywords}
    lightning.Trainer(**keywords).fit(model := model or Recorder(), batches, val, ckpt_path=checkpoint)
    return model


def saver(folder: Path, **keywords: Any) -> list[Any]:
    return [ModelCheckpoint(folder, filename="{step}", save_top_k=-1, **keywords)]


@pytest.fixture
def data(source: Path) -> Path:
    return write_source(source)


@pytest.mark.parametrize("is_bare", [False, True])
@pytest.mark.parametrize("every", [4, None], ids=["steps", "epochs"])
@pytest.mark.parametrize(
    "case", ["plain", "validated", "estimates", "max_steps", "limited", "accumulated", "reloaded"]
)
def test_resuming(data: Path, tmp_path: Path, is_bare: bool, every: int | None, case: str) -> None:
    settings: dict[str, dict[str, Any]] = {
        "max_steps": {"max_steps": 3 * BATCHES, "max_epochs": -1},
        "limited": {"limit_train_batches": 8},
        "accumulated": {"accumulate_grad_batches": 2},
        "reloaded": {"reload_dataloaders_every_n_epochs": 1},
    }
    keywords = settings.get(case, {})

    def run(checkpoint: Path | None, **more: Any) -> Any:
        train, val = (make(data) if is_bare else make(data).as_dataloader() for _ in range(2))
        val_or_none = val if case == "validated" else None
        return fit(train, checkpoint, Recorder(case == "estimates"), val_or_none, **keywords, **more).seen

    limit = keywords.get("limit_train_batches", BATCHES)
    whole = [batch for step, batch in enumerate(expected(data, 3)) if step % BATCHES < limit]
    assert run(None, callbacks=saver(tmp_path, every_n_train_steps=every)) == whole
    checkpoints = sorted(tmp_path.glob("step=*.ckpt"))
    assert len(checkpoints) >= 3
    for checkpoint in checkpoints:
        done = int(checkpoint.stem[5:]) * keywords.get("accumulate_grad_batches", 1)
        assert run(checkpoint) == whole[done:], checkpoint.name


@pytest.mark.parametrize("is_bare", [False, True])
def test_validation_sees_the_chosen_epoch_each_time(data: Path, is_bare: bool) -> None:
    val, chosen = make(data), expected(data, 2)[BATCHES:]
    val.set_epoch(1)
    model = fit(make(data), val=val if is_bare else val.as_dataloader(), val_check_interval=0.5)
    assert model.validated == chosen[:2] + 6 * chosen


def test_one_loader_for_training_and_validation(data: Path, tmp_path: Path) -> None:
    def run(checkpoint: Path | None) -> Any:
        both = make(data).as_dataloader()
        return fit(both, checkpoint, val=both, val_check_interval=0.5, callbacks=saver(tmp_path)).seen

    assert run(None) == expected(data, 3)
    assert run(tmp_path / "step=24.ckpt") == expected(data, 3)[24:]


def test_overfitting_repeats_its_batches(data: Path) -> None:
    assert fit(make(data).as_dataloader(), overfit_batches=2).seen == 3 * expected(data, 1)[:2]


def test_a_hook_may_read_the_loader(data: Path, tmp_path: Path) -> None:
    def count(trainer: Any, *_: Any) -> None:
        assert sum(1 for _ in trainer.train_dataloader) == BATCHES

    def callbacks() -> list[Any]:
        return [
            LambdaCallback(on_train_start=count, on_train_batch_end=count),
            *saver(tmp_path, every_n_train_steps=4),
        ]

    assert fit(make(data).as_dataloader(), callbacks=callbacks()).seen == expected(data, 3)
    resumed = fit(make(data).as_dataloader(), tmp_path / "step=20.ckpt", callbacks=callbacks())
    assert resumed.seen == expected(data, 3)[20:]


def test_a_step_that_failed_is_done_again(data: Path, tmp_path: Path) -> None:
    with pytest.raises(ZeroDivisionError):
        fit(
            make(data).as_dataloader(),
            model=Recorder(fatal_step=21),
            callbacks=[OnExceptionCheckpoint(tmp_path)],
        )
    assert fit(make(data).as_dataloader(), tmp_path / "on_exception.ckpt").seen == expected(data, 3)[21:]


@pytest.mark.parametrize(("size", "step"), [(8, 20), (2, 20), (8, 16), (2, 16)])
def test_another_batch_size(data: Path, tmp_path: Path, size: int, step: int) -> None:
    fit(make(data).as_dataloader(), callbacks=saver(tmp_path, every_n_train_steps=4))
    model = fit(make(data, batch_size=size).as_dataloader(), tmp_path / f"step={step}.ckpt")
    assert model.seen == expected(data, 3, batch_size=size)[step * 4 // size :]


def test_a_shorter_loader_beside_a_longer_one(data: Path, tmp_path: Path) -> None:
    def both() -> list[Any]:
        return [make(data).as_dataloader(), make(data, batch_size=8).as_dataloader()]

    whole = fit(both(), callbacks=saver(tmp_path, every_n_train_steps=4)).seen
    assert [longer for longer, _ in whole] == expected(data, 3)
    for step in (4, 12, 16, 28):
        assert fit(both(), tmp_path / f"step={step}.ckpt").seen == whole[step:]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_dataloader_around_it_is_right_or_refused(data: Path, tmp_path: Path, workers: int) -> None:
    loader = make(data)
    outer = torch.utils.data.DataLoader(loader, batch_size=None, num_workers=workers)
    with pytest.raises(feedfs.UsageError, match=r"every epoch the same batches.*as_dataloader"):
        fit(outer)
    hook = LambdaCallback(on_train_epoch_start=lambda trainer, _: loader.set_epoch(trainer.current_epoch))
    assert fit(outer, callbacks=[hook, *saver(tmp_path)]).seen == expected(data, 3)
    with pytest.raises(feedfs.UsageError, match=r"resume.*as_dataloader"):
        fit(outer, tmp_path / "step=16.ckpt")


def test_a_loader_that_lightning_cannot_see(data: Path) -> None:
    class Hidden:
        def __init__(self, batches: Any) -> None:
            self.batches = batches

        def __iter__(self) -> Iterator[Any]:
            yield from self.batches

    with pytest.raises(feedfs.UsageError, match="as_dataloader"):
        fit(Hidden(make(data)))
    assert fit(Hidden(make(data).as_dataloader())).seen == expected(data, 3)


def test_a_state_that_lightning_would_overrule_is_refused(data: Path) -> None:
    loader = make(data)
    loader.load_state_dict(loader.state_dict(steps=3) | {"epoch": 2})
    with pytest.raises(feedfs.UsageError, match="restored to epoch 2, but the trainer begins epoch 0"):
        fit(loader)


def two_ranks(data: Path, strategy: str) -> None:
    class Check(lightning.Callback):
        def __init__(self, done: int) -> None:
            self.done = done

        def on_train_end(self, trainer: Any, model: Any) -> None:
            assert model.seen == expected(data, 3, trainer.global_rank, 2)[self.done :]
            print(f"rank {trainer.global_rank} is right after {self.done}", flush=True)

    loader = make(data)
    keywords: dict[str, Any] = {"devices": 2, "strategy": strategy}
    assert len(loader) == BATCHES and next(iter(loader))
    fit(loader, callbacks=[Check(0), *saver(data.parent, every_n_train_steps=2)], **keywords)
    for step in (8, 10):
        fit(
            make(data).as_dataloader(), data.parent / f"step={step}.ckpt", callbacks=[Check(step)], **keywords
        )


@pytest.mark.parametrize("strategy", ["ddp", "ddp_fork"])
def test_two_ranks_that_lightning_starts(data: Path, tmp_path: Path, strategy: str) -> None:
    output = run_job(loopback.command(__file__, data, strategy), tmp_path, MASTER_ADDR="127.0.0.1")
    assert all(f"rank {rank} is right after {done}" in output for rank in (0, 1) for done in (0, 8, 10))
    assert fit(make(data).as_dataloader(), tmp_path / "step=10.ckpt").seen == expected(data, 3)[20:]


if __name__ == "__main__":
    two_ranks(Path(sys.argv[1]), sys.argv[2])
    leave(Path(sys.argv[1]).parent)
