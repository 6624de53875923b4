"""Commands that act as if on nodes of a cluster; see cluster_node.c."""

import os

from support.cli import PROGRAM


def node(name: str = "", *, local_locks: bool = False, publish: str = "") -> dict[str, str]:
    """The variables to add. Without a name it is this machine."""
    preload = f"{os.environ.get('LD_PRELOAD', '')} {PROGRAM.parent / 'tests/support/cluster_node.so'}"
    settings = {"NODE_NAME": name, "NODE_LOCKS": "local" * local_locks, "NODE_PUBLISH": publish}
    return {"LD_PRELOAD": preload} | {key: value for key, value in settings.items() if value}
