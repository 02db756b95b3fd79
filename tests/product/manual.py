"""The manual's examples, and a copy of the finished study in which they can run."""

import re
import shutil
from pathlib import Path

import yaml

from downwind.engines.registry import Registry
from downwind.study.loading import load_study

DOCS = Path(__file__).parents[2] / "docs"
CENTRE, SUBURB = "synthetic-centre", "synthetic-suburb"


def examples(page, language, heading=""):
    """The code blocks of a page, or of its section with that heading."""
    text = (DOCS / page).read_text()
    section = text.split(f"\n## {heading}")[1].split("\n## ")[0] if heading else text
    found = re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)
    assert found
    return found


def execute(blocks, **names):
    for block in blocks:
        exec(block, names)
    return names


def demo_copy(finished, folder):
    """`folder`/demo, with the finished study's inputs and its own copy of the results."""
    world, demo = finished.study.parent, folder / "demo"
    shutil.copytree(finished.output, demo / "results" / "demo")
    (demo / "model").symlink_to(world / "model")
    study = yaml.safe_load(finished.study.read_text()) | {"catalog": str(world / "catalog.yaml")}
    (demo / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return demo / "study.yaml"


def registry_of(study, out=None):
    loaded = load_study(study, out=out)
    return Registry(loaded.study, loaded.output)
