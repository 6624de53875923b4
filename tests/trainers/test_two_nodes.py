"""Two nodes train from one bucket under torchrun, and one node finishes their job.

A node is a network namespace with a home of its own. It reaches only the other node and a proxy to the store.
"""

import ctypes
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest

import feedfs
from support.batch import read_epoch
from support.cli import Cli
from support.client import eventually, ids
from support.loopback import CLONE_NEWNET
from support.proxy import Proxy, faulty
from support.stores import Server, environment, seaweed
from support.tfrecord import write_examples

SHARDS, RECORDS, BATCH_SIZE = 8, 32, 4
GLOBAL = 4  # batches for each step of the optimizer
EPOCHS, FIRST_STEPS, RATE = 2, 7, 0.1
SPEC = {
    "version": 1,
    "batch_size": BATCH_SIZE,
    "shuffle": {"window": 16, "lanes": GLOBAL},
    "last_batch": "drop",
    "tensors": {"id": {}, "x": {"shape": [3]}, "y": {}},
}


def train(source: str, folder: Path, last_step: int) -> None:
    """One rank. With fewer ranks than GLOBAL, each adds up the gradients of several batches."""
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    linear = torch.nn.Linear(3, 1, bias=False, dtype=torch.float64)
    torch.nn.init.zeros_(linear.weight)
    checkpoint, seen, turns = folder / "checkpoint.json", [], GLOBAL // ranks
    with feedfs.Loader.from_source(source, framework="torch") as loader:
        if checkpoint.exists():
            saved = json.loads(checkpoint.read_text())
            loader.load_state_dict(saved["loader"])
            linear.weight.data[0] = torch.tensor(saved["weight"], dtype=torch.float64)
        model = torch.nn.parallel.DistributedDataParallel(linear)

        def batches() -> Iterator[dict[str, torch.Tensor]]:
            for epoch in range(loader.epoch, EPOCHS):
                loader.set_epoch(epoch)
                yield from loader

        for batch in batches():
            ((model(batch["x"].double())[:, 0] - batch["y"]).square().mean() / turns).backward()
            seen.append(batch["id"].tolist())
            if len(seen) % turns == 0:
                linear.weight.data -= RATE * linear.weight.grad
                linear.zero_grad()
            if len(seen) == last_step * turns:
                break
        if rank == 0:
            checkpoint.write_text(
                json.dumps({"loader": loader.state_dict(), "weight": linear.weight[0].tolist()})
            )
    (folder / f"seen-{rank}-of-{ranks}").write_text(json.dumps(seen))
    # As in support.trainers.leave: Gloo's threads must not meet Python's finalizing.
    os._exit(0 if eventually(lambda: len(list(folder.glob(f"seen-*-of-{ranks}"))) == ranks) else 1)


def ip(*words: str) -> bytes:
    return subprocess.check_output(["ip", *words])


class Node:
    def __init__(self, stack: ExitStack, number: int, server: Server, folder: Path) -> None:
        self.name, self.address = f"feedfs-test-{os.getpid()}-{number}", f"10.0.0.{number + 1}"
        self.home = folder / f"node-{number}"
        self.home.mkdir()
        ip("netns", "add", self.name)
        stack.callback(ip, "netns", "delete", self.name)
        ip("-n", self.name, "link", "set", "lo", "up")
        with ThreadPoolExecutor(1) as thread:
            listener = thread.submit(self._listen).result()
        self.proxy = stack.enter_context(closing(Proxy(server.port, listener=listener)))
        self.proxy.script = faulty(10, seed=number)

    def _listen(self) -> socket.socket:
        """Moves the thread into the namespace, where its socket then stays."""
        with open(f"/run/netns/{self.name}") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
        return socket.create_server(("127.0.0.1", 0))

    def join(self, other: "Node") -> None:
        ip("-n", self.name, "link", "add", "wire", "type", "veth", "peer", "wire", "netns", other.name)
        for node in self, other:
            ip("-n", node.name, "address", "add", f"{node.address}/24", "dev", "wire")
            ip("-n", node.name, "link", "set", "wire", "up")

    def start(self, nodes: list["Node"], *words: object) -> "subprocess.Popen[bytes]":
        place = ["--nnodes", len(nodes), "--node-rank", nodes.index(self), "--master-addr", nodes[0].address]
        launch = [sys.executable, "-m", "torch.distributed.run", *place, "--nproc-per-node", 2]
        env = environment(self.home) | {
            "AWS_ENDPOINT_URL": self.proxy.url,
            "GLOO_SOCKET_IFNAME": "wire",
            "OMP_NUM_THREADS": "1",
            **dict.fromkeys(["TMPDIR", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"], str(self.home)),
        }
        command = ["ip", "netns", "exec", self.name, *launch, __file__, *words]
        return subprocess.Popen(list(map(str, command)), env=env)


def run_job(nodes: list[Node], address: str, folder: Path, last_step: int) -> list[list[int]]:
    """The batches seen, step by step and rank by rank."""
    with ExitStack() as stack:
        jobs = [stack.enter_context(node.start(nodes, address, folder, last_step)) for node in nodes]
        for job in jobs:
            stack.callback(job.terminate)
        assert eventually(lambda: None not in (ends := [job.poll() for job in jobs]) or any(ends), 600)
        assert [job.returncode for job in jobs] == [0] * len(jobs)
    assert eventually(lambda: not any(ip("netns", "pids", node.name) for node in nodes)), "a process is left"
    ranks = 2 * len(nodes)
    seen = (json.loads((folder / f"seen-{rank}-of-{ranks}").read_text()) for rank in range(ranks))
    return [batch for step in zip(*seen, strict=True) for batch in step]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may make network namespaces")
def test_two_nodes_resume_as_one(cli: Cli, source: Path, tmp_path: Path) -> None:
    x = np.random.default_rng(0).normal(size=(SHARDS * RECORDS, 3))
    for shard, numbers in enumerate(np.split(np.arange(len(x)), SHARDS)):
        rows = ({"id": i, "x": x[i], "y": np.sin(x[i]).sum()} for i in numbers)
        write_examples(source / f"part-{shard}.tfrecord", rows)
    (source / "feedfs.yaml").write_text(json.dumps(SPEC))

    with ExitStack() as stack:
        server = stack.enter_context(seaweed(tmp_path))
        address = server.upload(source)
        one, two = nodes = [Node(stack, number, server, tmp_path) for number in range(2)]
        one.join(two)
        before = run_job(nodes, address, tmp_path, FIRST_STEPS)
        for node in nodes:
            assert node.proxy.faults and any((node.home / "feedfs").iterdir())
        after = run_job([two], address, tmp_path, 0)

    folders = (cli.export(source, None, "--epoch", epoch) / f"all/epoch-{epoch}" for epoch in range(EPOCHS))
    batches = [batch for folder in folders for batch in read_epoch(folder)]
    assert (before, after) == (ids(batches[: FIRST_STEPS * GLOBAL]), ids(batches[FIRST_STEPS * GLOBAL :]))
    weight = np.zeros(3)
    for start in range(0, len(batches), GLOBAL):
        inputs, targets = (
            np.concatenate([b[name] for b in batches[start : start + GLOBAL]]) for name in "xy"
        )
        weight -= RATE * 2 * (inputs @ weight - targets) @ inputs / len(inputs)
    assert json.loads((tmp_path / "checkpoint.json").read_text())["weight"] == pytest.approx(weight, rel=1e-9)


if __name__ == "__main__":
    train(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
