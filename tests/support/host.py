"""Stand-ins for other hosts; odd_host.c lists the settings."""

import os

from support.cli import PROGRAM

LIBRARY = PROGRAM.parent / "tests/support/odd_host.so"


def preloading(name: str) -> dict[str, str]:
    """The environment with one more library of tests/support."""
    return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {LIBRARY.with_stem(name)}"}


def odd_host(**settings: str) -> dict[str, str]:
    """The environment for `odd_host(kernel="4.18.0")` and the like."""
    return preloading("odd_host") | {f"ODD_{name.upper()}": value for name, value in settings.items()}
