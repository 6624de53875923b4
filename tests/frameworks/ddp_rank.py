"""One rank of test_ddp_resume.py's job: ddp_rank.py SOURCE FOLDER STEPS_BEFORE_DEATH"""

import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import feedfs

source, folder, fatal_step = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
checkpoint = folder / "state.json"

with feedfs.mount(source) as root, open(folder / f"{dist.get_rank()}-of-{dist.get_world_size()}", "w") as log:
    print(root, file=log, flush=True)
    loader = feedfs.Loader(root / "all", framework="torch")
    loader.set_epoch(5)
    if checkpoint.exists():
        loader.load_state_dict(json.loads(checkpoint.read_text()))
    for step, batch in enumerate(loader, 1):
        model(batch["id"].float()[:, None]).sum().backward()  # hangs if another rank has fewer steps
        print(batch["id"].tolist(), file=log, flush=True)
        if step == fatal_step:
            if dist.get_rank() == 1:
                checkpoint.write_text(json.dumps(loader.state_dict()))
            dist.barrier()
            os.kill(os.getpid(), signal.SIGKILL)
dist.destroy_process_group()
