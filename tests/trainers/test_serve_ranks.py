"""Under torchrun, `from_source` shares one server among the ranks and their DataLoader workers."""

import json
from pathlib import Path

import torch
import torch.distributed as dist

import feedfs
from support import trainers
from support.client import eventually, ids
from support.serving import servers_of, write_pictures

RECORDS = 64


def read_together(source: Path, rank: int) -> None:
    dist.init_process_group("gloo")
    loader = feedfs.Loader.from_source(source, spec=source.parent / "spec.yaml", framework="torch")
    workers = torch.utils.data.DataLoader(loader, batch_size=None, num_workers=2)
    for epoch, batches in enumerate([loader, workers, loader]):
        loader.set_epoch(epoch)
        seen = [torch.zeros(RECORDS // 2, dtype=torch.int64) for _ in range(2)]
        dist.all_gather(seen, torch.tensor(ids(batches)).flatten())
        assert sorted(torch.cat(seen).tolist()) == list(range(RECORDS))
    stats = loader.stats()
    assert (stats["records_decoded"], servers_of(source)) == (RECORDS, [stats["server"]["pid"]])
    assert stats["records_served"] >= 3 * RECORDS
    dist.barrier()


def test_ranks_decode_each_record_once_and_leave_no_server(source: Path) -> None:
    (source.parent / "spec.yaml").write_text(json.dumps({"version": 1, **write_pictures(source, RECORDS)}))
    trainers.on_two_ranks(read_together, source)
    assert eventually(lambda: not servers_of(source))


if __name__ == "__main__":
    trainers.serve()
