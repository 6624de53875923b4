"""Runs a distributed job so that it talks to nothing beyond this machine's loopback interface.

As a program, `loopback.py COMMAND...` runs the command in a new network namespace, if it may make one.
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1


def command(*words: object) -> list[str]:
    return [sys.executable, __file__, sys.executable, *map(str, words)]


def torchrun(ranks: int, *words: object) -> list[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = ["--master-addr", "127.0.0.1", "--master-port", free.getsockname()[1]]
    return command("-m", "torch.distributed.run", "--nproc-per-node", ranks, *place, *words)


def environment(home: Path) -> dict[str, str]:
    # Even with usage stats off, Ray asks the clouds' metadata addresses where it is, unless this file says.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {
        **os.environ,
        "HOME": str(home),
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "RAY_ADDRESS": "local",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray to 127.0.0.1
    }


if __name__ == "__main__":
    if ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))
    os.execv(sys.argv[1], sys.argv[1:])
