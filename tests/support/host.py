"""Stand-ins for other hosts; odd_host.c lists the settings."""

import os

from support.cli import PROGRAM

LIBRARY = PROGRAM.parent / "tests/support/odd_host.so"


def odd_host(**settings: str) -> dict[str, str]:
    """The environment for `odd_host(kernel="4.18.0")` and the like."""
    preload = f"{os.environ.get('LD_PRELOAD', '')} {LIBRARY}"
    return {"LD_PRELOAD": preload} | {f"ODD_{name.upper()}": value for name, value in settings.items()}
