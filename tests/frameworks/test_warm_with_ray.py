"""The Ray example that warms a cache, on a cluster of one machine."""

import subprocess
import tempfile
from pathlib import Path

from support import CHECKOUT, loopback
from support.cached import epoch_digest, picture_spec, write_pictures
from support.cli import Cli, stats

EXAMPLE = CHECKOUT / "docs/examples/warm_with_ray.py"


def test_tasks_fill_one_cache(cli: Cli, source: Path, tmp_path: Path) -> None:
    write_pictures(source, 100)
    spec = picture_spec()
    command = loopback.command(EXAMPLE, source, cli.cache, "--parts", 3, "--", *cli.spec_flags(spec))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # for Ray's socket paths
        env = {**loopback.environment(tmp_path), "RAY_TMPDIR": short}
        printed = subprocess.check_output(command, env=env, text=True, timeout=180)
    assert "100 of 100 records are cached; 100 were decoded now" in printed
    root = cli.mount(source, spec)
    epoch_digest(root)
    assert stats(root)["records_decoded"] == 0
