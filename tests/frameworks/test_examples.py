"""Every program in docs/examples runs as its usage line says, and learns."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import CHECKOUT, loopback
from support.cli import Cli, mounts_under
from support.client import eventually

EXAMPLES = CHECKOUT / "docs/examples"


def needs(package: str) -> pytest.MarkDecorator:
    return pytest.mark.skipif(find_spec(package) is None, reason=f"needs {package}")


@pytest.fixture(scope="module")
def fashion(module_cli: Cli) -> Path:
    if not Path("/usr/share/datasets/fashion-mnist").is_dir():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    data = module_cli.scratch / "fashion"
    subprocess.run([sys.executable, EXAMPLES / "make_fashion.py", data], check=True)
    return data


@pytest.fixture
def env(tmp_path: Path) -> Iterator[dict[str, str]]:
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:
        yield {**loopback.environment(tmp_path), "TMPDIR": str(tmp_path), "RAY_TMPDIR": short}
    assert eventually(lambda: not mounts_under(tmp_path))


def run(command: list[str], env: dict[str, str]) -> tuple[float, str]:
    """The last test accuracy that it prints, and all that it prints."""
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600, check=False)
    output = result.stdout + result.stderr
    assert result.returncode == 0, output
    accuracy = float(re.findall(r"test accuracy (0\.\d+)", output)[-1])
    print("test accuracy", accuracy)
    return accuracy, output


@needs("torch")
def test_torch(fashion: Path, env: dict[str, str]) -> None:
    assert run(loopback.command(EXAMPLES / "train_torch.py", fashion), env)[0] >= 0.85


@needs("jax")
def test_jax(fashion: Path, env: dict[str, str]) -> None:
    assert run(loopback.command(EXAMPLES / "train_jax.py", fashion), env)[0] >= 0.8


@needs("tensorflow")
def test_keras(fashion: Path, env: dict[str, str]) -> None:
    accuracy, output = run(loopback.command(EXAMPLES / "train_keras.py", fashion), env)
    assert accuracy >= 0.83
    assert output.count("468/468") == 2


@needs("torch")
def test_ddp(fashion: Path, env: dict[str, str], tmp_path: Path) -> None:
    arguments = EXAMPLES / "train_ddp.py", fashion, tmp_path / "checkpoint"
    assert run(loopback.torchrun(2, *arguments), env)[0] >= 0.83
    # Too few steps are left to learn this much from nothing, or to save again.
    saved = (tmp_path / "checkpoint").read_bytes()
    assert run(loopback.torchrun(1, *arguments), env)[0] >= 0.83
    assert (tmp_path / "checkpoint").read_bytes() == saved


def on_two_ranks(trainer: str, *arguments: Path) -> list[str]:
    if trainer == "lightning":
        return loopback.command(EXAMPLES / "train_lightning.py", *arguments)
    if trainer in ("accelerate", "huggingface"):
        return loopback.torchrun(2, EXAMPLES / f"train_{trainer}.py", *arguments)
    script = 'exec "$@" 127.0.0.1:$((MASTER_PORT + 1)) "$RANK" "$WORLD_SIZE"'
    program = sys.executable, EXAMPLES / f"train_{trainer}_ranks.py"
    return loopback.torchrun(2, "--no-python", "sh", "-c", script, "sh", *program, *arguments)


@pytest.mark.parametrize(
    ("trainer", "least"),
    [
        pytest.param("lightning", 0.83, marks=needs("lightning")),
        pytest.param("accelerate", 0.83, marks=needs("accelerate")),
        pytest.param("huggingface", 0.83, marks=needs("transformers")),
        pytest.param("keras", 0.83, marks=needs("keras")),
        pytest.param("jax", 0.79, marks=needs("jax")),
    ],
)
def test_two_ranks_resume_to_the_same_result(
    fashion: Path, env: dict[str, str], tmp_path: Path, trainer: str, least: float
) -> None:
    checkpoints, env = tmp_path / "checkpoints", env | {"KERAS_BACKEND": "jax"}
    accuracy, _ = run(on_two_ranks(trainer, fashion, checkpoints), env)
    assert accuracy >= least
    shutil.rmtree(checkpoints / "checkpoint-468", ignore_errors=True)  # Hugging Face also saves at the end
    saved = {path: path.stat().st_mtime_ns for path in checkpoints.rglob("*") if path.is_file()}
    assert run(on_two_ranks(trainer, fashion, checkpoints), env)[0] == accuracy
    # Too few steps were left to save again, so it did not start over.
    assert saved and saved == {path: path.stat().st_mtime_ns for path in saved}


@needs("ray")
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="Ray needs a core for each worker")
def test_ray(fashion: Path, env: dict[str, str]) -> None:
    accuracy, output = run(loopback.command(EXAMPLES / "train_ray.py", fashion), env)
    assert accuracy >= 0.83
    assert " of 2: test accuracy" in output


def test_plain_c(cli: Cli, fashion: Path, env: dict[str, str], tmp_path: Path) -> None:
    subprocess.run(["cc", "-O2", EXAMPLES / "train_mmap.c", "-o", tmp_path / "train"], check=True)
    root = cli.mount(fashion)
    assert run([str(tmp_path / "train"), str(root)], env)[0] >= 0.8
    cli.unmount(root)
