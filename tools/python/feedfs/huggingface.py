"""Hugging Face's Trainer, taking a `feedfs.Loader` as its `train_dataset` or `eval_dataset`."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import torch
import transformers
from accelerate.data_loader import DataLoaderStateMixin
from accelerate.state import GradientState
from accelerate.utils import find_batch_size, recursively_apply
from transformers.trainer_callback import ExportableState

from feedfs import _state
from feedfs._dataloader import DataLoader, follow_trainer
from feedfs._errors import UsageError, warn
from feedfs._frameworks import Batch
from feedfs._loader import Loader

__all__ = ["Trainer"]

_DEFAULT_BATCH_SIZE = 8  # of TrainingArguments


def _loader_of(dataset: object) -> Loader | None:
    found = dataset.loader if isinstance(dataset, DataLoader) else dataset
    return found if isinstance(found, Loader) else None


class _Columns:
    """Picks a model's arguments from a batch, as the Trainer's collators do from examples."""

    def __init__(self, arguments: Collection[str], drops_others: bool, info: Mapping[str, Any]) -> None:
        self._arguments, self._drops_others = arguments, drops_others
        self._pads_left = info["tensors"].get("input_ids", {}).get("pad_side") == "left"
        self._has_warned = False

    def takes(self, name: str) -> bool:
        return name in self._arguments or not self._drops_others

    def select(self, batch: Batch) -> Batch:
        if not isinstance(batch, Mapping):
            raise UsageError(f"the Trainer needs `transform` to return a dict, not {type(batch).__name__}")
        inputs = {"labels" if name == "label" else name: batch[name] for name in batch if self.takes(name)}
        used = {"valid", "mix.source"}
        if "attention_mask" in self._arguments and "input_ids.lengths" in batch:
            used.add("input_ids.lengths")
            lengths = batch["input_ids.lengths"]
            places = torch.arange(batch["input_ids"].shape[1], device=lengths.device)
            places = places.flip(0) if self._pads_left else places
            inputs.setdefault("attention_mask", (places < lengths[:, None]).long())
        unused = [name for name in batch if not self.takes(name) and name not in used]
        if unused and not self._has_warned:
            self._has_warned = True
            warn(f"the model has no argument for these tensors, so it does not see them: {unused}")
        return inputs

    def select_for_training(self, batch: Batch) -> Batch:
        inputs = self.select(batch)
        if "valid" in batch and not self.takes("valid"):
            raise UsageError(
                "the model takes no `valid`, so it would train on the rows that `last_batch: pad` adds; use "
                "`last_batch: drop`"
            )
        return inputs


class _TrainBatches(torch.utils.data.IterableDataset):
    """To resume, the Trainer has Accelerate throw away the first batches of a data loader's `dataset`.

    It gets blanks to throw away, so that nothing before the checkpoint is read.
    """

    batch_size, drop_last, prefetch_factor = None, False, None

    def __init__(self, loader: Loader, select: Callable[[Batch], Batch]) -> None:
        self.loader, self.dataset, self.blanks = loader, self, 0
        self._select = select

    def set_epoch(self, epoch: int) -> None:
        follow_trainer(self.loader, epoch)

    def __len__(self) -> int:
        return len(self.loader.as_dataloader())

    def __iter__(self) -> Iterator[Batch | None]:
        blanks, self.blanks = self.blanks, 0
        yield from itertools.repeat(None, blanks)
        yield from map(self._select, self.loader)


class _EvalBatches(DataLoaderStateMixin):
    """A whole epoch, which leaves the loader's position alone. The model does not see rows of padding."""

    def __init__(self, loader: Loader, select: Callable[[Batch], Batch]) -> None:
        self.loader, self.gradient_state = loader, GradientState()
        self._select = select
        self._real_rows = 0  # of the latest batch

    def __len__(self) -> int:
        return len(self.loader.as_dataloader())

    def __iter__(self) -> Iterator[Batch]:
        numbers = self.loader._share().numbers()
        self.begin()
        try:
            with contextlib.closing(self.loader._read(self.loader.epoch, numbers)) as batches:
                for number, batch in zip(numbers, batches):
                    inputs = self._select(batch)
                    valid = self._find_valid(number, inputs, batch.get("valid"))
                    self._real_rows = int(valid.sum())
                    kept = valid if self._real_rows else slice(1)  # a rank with none still joins collectives
                    self.end_of_dataloader = number == numbers[-1]
                    yield {name: v[kept] if v.shape[:1] == valid.shape else v for name, v in inputs.items()}
        finally:
            self.end()

    def _find_valid(self, number: int, inputs: Batch, valid: Any) -> Any:
        """Which rows of `inputs` are real. A transform may have changed their number, or dropped `valid`."""
        share = self.loader._share()
        if "max_values" in share.info:  # its batches have no rows of padding
            return torch.ones(find_batch_size(inputs), dtype=torch.bool)
        size = share.info["batch_size"]
        real = max(0, min(size, share.rows_of_all_ranks() - number * size))
        stored = size if share.info["last_batch"] == "pad" else real
        rows = stored if self.loader._transform is None else find_batch_size(inputs)
        if valid is not None and len(valid) == rows:
            return valid
        if real < stored != rows:
            raise UsageError(
                f"`transform` made {rows} rows of {stored}, some of them padding; have it return a `valid` "
                "with an entry for each of its rows"
            )
        return torch.arange(rows) < (real if rows == stored else rows)

    def gather(self, accelerator: Any, loss_rows: int, data: Any) -> Any:
        """The real rows of all ranks. The Trainer gives a loss as `loss_rows` copies, whatever the batch."""
        counts = accelerator.gather(torch.tensor([self._real_rows], device=accelerator.device))
        places = torch.arange(max(1, int(counts.max())), device=accelerator.device)
        is_real = (places < counts[:, None]).flatten()

        def gather_one(tensor: Any) -> Any:
            if tensor.shape[:1] != (max(1, self._real_rows),) and tensor.shape != (loss_rows,):
                return accelerator.gather(tensor)
            return accelerator.gather(tensor[places % len(tensor)])[is_real]

        return recursively_apply(gather_one, data)


class FeedfsPosition(transformers.TrainerCallback, ExportableState):
    """Keeps the loader's state in a checkpoint's trainer_state.json, under this name, and resumes by it."""

    def __init__(self) -> None:
        self.saved: dict[str, Any] | None = None

    def state(self) -> dict[str, Any]:
        return {"args": {}, "attributes": {"saved": self.saved}}

    def on_step_end(self, args: Any, state: Any, control: Any, train_dataloader: Any, **_: Any) -> None:
        self.saved = train_dataloader.loader.state_dict()

    def on_train_begin(self, args: Any, state: Any, control: Any, train_dataloader: Any, **_: Any) -> None:
        saved = state.stateful_callbacks.setdefault(type(self).__name__, self.state())["attributes"]["saved"]
        if not state.global_step or args.ignore_data_skip:
            return
        loader, accumulation = train_dataloader.loader, args.gradient_accumulation_steps
        # Where the Trainer takes itself to be, from its count of updates.
        epoch, updates = divmod(state.global_step, max(1, -(-len(train_dataloader) // accumulation)))
        place = epoch, updates * accumulation * loader.world_size
        if saved:
            _check_place(loader, saved, place)
        loader.load_state_dict(_state.save(loader._origin.info, *place))
        train_dataloader.blanks = updates * accumulation


def _check_place(loader: Loader, saved: Mapping[str, Any], place: tuple[int, int]) -> None:
    epoch, batch = _state.load(loader._origin.info, saved)
    if place != (epoch, batch) and (place != (epoch + 1, 0) or loader._share().numbers(batch)):
        raise UsageError(
            f"the checkpoint is at batch {batch} of epoch {epoch}, but the Trainer's count of updates leads "
            f"to batch {place[1]} of epoch {place[0]}; keep the product of the batch size, the ranks and "
            "gradient_accumulation_steps as it was, or set ignore_data_skip=True to begin an epoch afresh"
        )


class Trainer(transformers.Trainer):
    """Each rank gets its own batches of each epoch, and a checkpoint resumes exactly.

    The batch size is the loader's. Data sets that are no loaders are treated as usual.
    """

    def get_train_dataloader(self) -> Any:
        self.pop_callback(FeedfsPosition)
        if (loader := _loader_of(self.train_dataset)) is None:
            return super().get_train_dataloader()
        self._check_loader(loader)
        info, args = loader._origin.info, self.args
        if args.auto_find_batch_size:
            raise UsageError("auto_find_batch_size cannot change a loader's batch size")
        if args.per_device_train_batch_size not in (_DEFAULT_BATCH_SIZE, info["batch_size"]):
            warn(f"per_device_train_batch_size is ignored: the loader's batch size is {info['batch_size']}")
        args.per_device_train_batch_size = self._train_batch_size = info["batch_size"]
        self.add_callback(FeedfsPosition)
        return _TrainBatches(loader, self._model_columns(loader).select_for_training)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        chosen = self.eval_dataset if eval_dataset is None else eval_dataset
        batches = self._eval_batches(self.eval_dataset[chosen] if isinstance(chosen, str) else chosen)
        return super().get_eval_dataloader(eval_dataset) if batches is None else batches

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        batches = self._eval_batches(test_dataset)
        return super().get_test_dataloader(test_dataset) if batches is None else batches

    def num_examples(self, dataloader: Any) -> int:
        if not isinstance(dataloader, (_TrainBatches, _EvalBatches)):
            return int(super().num_examples(dataloader))
        return dataloader.loader._share().rows_of_all_ranks()

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(dataloader, _EvalBatches):  # the loop puts the usual function back as it ends
            self.gather_function = functools.partial(
                dataloader.gather, self.accelerator, self.args.eval_batch_size
            )
        return super().evaluation_loop(dataloader, *arguments, **keywords)

    def _eval_batches(self, dataset: object) -> _EvalBatches | None:
        if (loader := _loader_of(dataset)) is None:
            return None
        self._check_loader(loader)
        share = loader._share()
        share.check_even(0)
        if "max_values" in share.info and share.numbers(0, share.world_size - 1).stop > share.info["batches"]:
            raise UsageError(
                "under `max_values`, some ranks would evaluate a batch without a row; use `bucket` with a "
                "`window`, or `last_batch: drop`"
            )
        return _EvalBatches(loader, self._model_columns(loader).select)

    def _model_columns(self, loader: Loader) -> _Columns:
        self._set_signature_columns_if_needed()
        return _Columns(self._signature_columns, self.args.remove_unused_columns, loader._origin.info)

    def _check_loader(self, loader: Loader) -> None:
        if loader._framework != "torch":
            raise UsageError("the Trainer needs a loader with framework='torch'")
        if self.data_collator is not transformers.default_data_collator and not isinstance(
            self.data_collator, (transformers.DefaultDataCollator, transformers.DataCollatorWithPadding)
        ):
            raise UsageError(
                "a loader gives whole batches, which data_collator would never see; do its work in the spec "
                "or in the loader's `transform`"
            )
        rows_a_rank = self._train_batch_size * self.args.gradient_accumulation_steps
        ranks = self.get_total_train_batch_size(self.args) // rows_a_rank
        if loader.world_size != ranks:
            raise UsageError(
                f"the loader's world size is {loader.world_size}, but the Trainer has {ranks} data-parallel "
                "ranks; give the loader that `world_size`, and its `rank` among them"
            )
