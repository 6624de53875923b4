"""The recipe for a bucket on the manual's first page."""

from pathlib import Path

from support import CHECKOUT
from support.manual import blocks, run_blocks, sections
from support.stores import Store
from support.tfrecord import write_examples


def test_the_recipe_runs(store: Store, source: Path, tmp_path: Path) -> None:
    write_examples(source / "train-0.tfrecord", ({"label": i} for i in range(300)))
    text = sections(CHECKOUT / "docs/README.md")["A bucket"].replace("s3://bucket/data", store.upload(source))
    assert "dict_keys(['label'])" in run_blocks(blocks(text, "sh", "python"), tmp_path)
    assert (tmp_path / "index/catalog.idx").exists()
