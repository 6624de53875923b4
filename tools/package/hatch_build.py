"""Builds the native parts with make whenever pip builds a wheel."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MakeHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build = os.environ.get("FEEDFS_BUILD", "build/pip")
        command = [
            "make",
            "-s",
            f"-j{len(os.sched_getaffinity(0))}",
            f"BUILD={build}",
            f"PYTHON={sys.executable}",
        ]
        try:
            subprocess.run([*command, "wheel-files"], cwd=self.root, check=True)
        except FileNotFoundError:
            sys.exit("feedfs is built with make. On Debian or Ubuntu: apt-get install make")
        except subprocess.CalledProcessError:
            sys.exit("make could not build feedfs; the cause is above")
        files = Path(self.root, build, "wheel-files")
        build_data["force_include"] |= {str(path): path.name for path in files.iterdir()}
        build_data["pure_python"] = False
        build_data["tag"] = f"cp39-abi3-{sysconfig.get_platform().replace('-', '_')}"
