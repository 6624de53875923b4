"""The manual's commands run, its specs load, and its links and make targets exist."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from support import CHECKOUT
from support.cli import Cli, mounts_under
from support.manual import PAGES, README, blocks, follow, sections
from support.tokens import write_model

SPECS = [
    pytest.param(text, id=f"{page.name}-{number}")
    for page in PAGES
    for number, (_, text) in enumerate(blocks(page, "yaml"))
    if re.search(r"^(version|tensors|views):", text, re.MULTILINE)
] + [pytest.param(path.read_text(), id=path.name) for path in sorted((CHECKOUT / "docs").rglob("*.yaml"))]


def test_the_readme_commands(tmp_path: Path) -> None:
    assert re.search(r"\bx +float32", follow(README, tmp_path, "sh"))
    assert not mounts_under(tmp_path)


def test_the_readme_has_the_figures_of_the_performance_page() -> None:
    figures = re.findall(r"[\d.–]+×", README.read_text())
    measured = re.findall(r"[\d.–]+×", (CHECKOUT / "docs/performance.md").read_text())
    assert figures and set(figures) <= set(measured)


def test_the_index_has_every_page() -> None:
    index = sections(CHECKOUT / "docs/README.md")["All the pages"]
    assert {page.name for page in PAGES} == {"README.md", *re.findall(r"\]\((.*?\.md)\)", index)}


def test_the_records_page(tmp_path: Path) -> None:
    page = CHECKOUT / "docs/records.md"
    printed = follow(page, tmp_path, "sh").splitlines()
    assert [f"`{line}`" in page.read_text() for line in printed] == [True, True]
    assert (tmp_path / "heavy.tfrecord.gz").exists()


def test_the_containers_page(tmp_path: Path) -> None:
    assert "'x': (128, 4)" in follow(CHECKOUT / "docs/containers.md", tmp_path, "python")


@pytest.mark.parametrize("text", SPECS)
def test_a_spec_loads(cli: Cli, source: Path, tmp_path: Path, text: str) -> None:
    """The source is empty, so a spec that loads gets as far as looking for shards."""
    for name in re.findall(r'"vocabulary": "(.*?)"', json.dumps(yaml.safe_load(text))):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("word\n")
    for name in re.findall(r'"tokenize": "(.*?)"', json.dumps(yaml.safe_load(text))):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write_model(tmp_path / name)
    spec = text if re.search("^version:", text, re.MULTILINE) else f"version: 1\n{text}"
    message = cli.run("export", source, tmp_path / "out", *cli.spec_flags(spec), status=None).stderr
    assert "it holds no files" in message


def test_links_lead_somewhere() -> None:
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            text = target.read_text() if anchor and target.exists() else ""
            headings = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert not broken


def test_make_has_the_targets_that_the_manual_names() -> None:
    listed = subprocess.check_output(["make", "-s", "help"], cwd=CHECKOUT, text=True).split()
    code = [text for page in PAGES for _, text in blocks(page, "sh")]
    code += [span for page in PAGES for span in re.findall(r"`([^`\n]+)`", page.read_text())]
    named = set(re.findall(r"^(?:sudo )?make ([a-z-]+)(?: |$)", "\n".join(code), re.MULTILINE))
    assert {"demo", "test"} <= named <= {*listed, "help"}
