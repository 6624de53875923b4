"""A job that is killed in the middle of an epoch resumes on another number of ranks."""

import json
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import loopback
from support.batch import read_epoch
from support.cli import Cli, mounts_under
from support.client import eventually, ids
from support.tfrecord import write_examples

SPEC = {"version": 1, "batch_size": 4, "shuffle": True, "last_batch": "drop", "tensors": {"id": {}}}


@pytest.mark.skipif(find_spec("torch") is None, reason="needs torch")
def test_two_killed_ranks_resume_as_three(cli: Cli, source: Path, tmp_path: Path) -> None:
    write_examples(source / "train-0.tfrecord", ({"id": i} for i in range(4 * 40 + 1)))
    (source / "feedfs.yaml").write_text(json.dumps(SPEC))
    env = {**loopback.environment(tmp_path), "TMPDIR": str(tmp_path)}

    def run(ranks: int, fatal_step: int) -> list[list[int]]:
        """The batches seen, step by step and rank by rank."""
        command = loopback.torchrun(
            ranks, Path(__file__).with_name("ddp_rank.py"), source, tmp_path, fatal_step
        )
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300, check=False)
        assert (result.returncode != 0) == (fatal_step > 0), result.stderr
        assert eventually(lambda: not mounts_under(tmp_path))
        logs = ((tmp_path / f"{rank}-of-{ranks}").read_text().splitlines() for rank in range(ranks))
        roots, *steps = zip(*logs, strict=True)
        assert len(set(roots)) == 1, "the ranks did not share one mount"
        return [json.loads(line) for step in steps for line in step]

    before, after = run(2, fatal_step=7), run(3, fatal_step=0)
    epoch = ids(read_epoch(cli.mount(source) / "all/epoch-5"))
    assert (len(epoch), before, after) == (40, epoch[:14], epoch[14:38])
