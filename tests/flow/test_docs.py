"""The manual's links, names and commands."""

import json
import re
import runpy
import shlex
from pathlib import Path

import jsonschema
import pytest
import yaml

import downwind
from downwind.cli import commands
from downwind.study.loading import build_study

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def command_lines(page):
    lines = re.findall(r"^ *(?:\.venv/bin/)?downwind (.*)$", page.read_text().replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-").lower() for one in headings], path


@each_page
def test_commands_targets_tests_and_files_exist(page):
    text, makefiles = page.read_text(), (ROOT / "Makefile").read_text() + (ROOT / "deploy/targets.mk").read_text()
    for name, *arguments in command_lines(page):
        commands.commands[name].make_context(name, arguments)
    targets = " ".join(re.findall(r"^([\w -]+):", makefiles, re.MULTILINE)).split()
    assert set(re.findall(r"(?:^ *|`)make ([\w-]+)", text, re.MULTILINE)) <= set(targets)
    tests = "".join(file.read_text() for file in (ROOT / "tests").rglob("test_*.py"))
    named = set(re.findall(r"`(test_\w+)`", text)) - {"test_from", "test_until"}
    assert not [name for name in named if f"def {name}(" not in tests]
    for path in re.findall(r"`((?:\w+/)+\w+\.py)`", text):
        assert (ROOT / path).exists() or (ROOT / "pipeline/downwind" / path).exists(), path


def test_the_commands_for_your_own_data_give_a_study(finished, tmp_path, monkeypatch):
    for entry in finished.study.parent.iterdir():
        (tmp_path / entry.name).symlink_to(entry)
    monkeypatch.chdir(tmp_path)
    init, check, run = command_lines(ROOT / "docs/your-data.md")
    for arguments in (init, check):
        commands.main(arguments, standalone_mode=False)
    plan = downwind.check(run[1])
    assert (len(plan.tasks), list(plan.study.scenarios), plan.study.wind) == (2, ["reference", "cut"], ["u10", "v10"])
    assert plan.output.path == str(tmp_path / "city/results/city")


def test_the_study_files_reference_is_current():
    for path, text in runpy.run_path(ROOT / "docs/study_file.py")["files"]().items():
        assert path.read_text() == text, "run `make docs`"


def test_the_published_schema_takes_real_studies_and_refuses_a_wrong_key(finished):
    schema = json.loads((ROOT / "docs/study.schema.json").read_text())
    (example,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/study-file.md").read_text(), re.DOTALL)
    for text in (example, finished.study.read_text(), *(file.read_text() for file in (ROOT / "studies").iterdir())):
        study = json.loads(json.dumps(yaml.safe_load(text), default=str))
        jsonschema.validate(study, schema)
        build_study({"name": "example"} | study)
    with pytest.raises(jsonschema.ValidationError, match="flods"):
        jsonschema.validate(study | {"split": {"flods": 3}}, schema)
