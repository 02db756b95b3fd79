"""The commented catalog and study that `init` writes."""

import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import yaml

from downwind.inputs.catalog import Source
from downwind.study.schema import RecipeName

MEMBER = "{member}"
ASSUMED = "ASSUMED: "
"""Begins a comment that the user should check."""

_STUDY_COMMENTS = {
    "recipe": f"Supplies the choices left out here. One of: {', '.join(get_args(RecipeName))}.",
    "model": "The run to train on, and the measurements, by their names in the catalog.",
    "timezone": "Where days begin, for stations whose list gives no zone.",
    "predictors": "Variables of the model, or arithmetic on them.",
    "wind": "These become the wind's direction, as north and east components, and a pair also its speed.",
    "frequency": "daily or hourly.",
    "split": "Everything is chosen before `test_from`. Without it, each station is tested on the end of its record.",
    "scenarios": "The runs that the models are applied to. The first is the reference.",
}


@dataclass
class Entry:
    """A catalog entry in the making."""

    name: str
    description: str
    driver: str
    paths: list[str]
    metadata: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    """By key of the metadata."""
    member: str | None = None
    """The first of the members that `{member}` stands for."""

    @property
    def source(self) -> Source:
        paths = tuple(path.replace(MEMBER, self.member) if self.member else path for path in self.paths)
        return Source(paths[0], paths, dict(self.metadata), driver=self.driver)

    def assume(self, key: str, value: Any, why: str) -> None:
        stated = self.metadata.get(key)
        self.metadata[key] = value | stated if isinstance(stated, dict) and isinstance(value, dict) else value
        self.comments[key] = f"{self.comments[key]} {why}" if key in self.comments else ASSUMED + why


def catalog_text(entries: Iterable[Entry], folder: Path) -> str:
    """Files inside `folder` are named relative to the catalog, so that the folder can move."""
    lines = [
        "# An Intake catalog: it names the files, and the study refers to them by these names.",
        "# `metadata` states what a file cannot, such as its units or the zone of its clock.",
        "sources:",
    ]
    for entry in entries:
        paths = [path.replace(MEMBER, "{{ member }}") for path in entry.paths]
        inside = f"{folder}/"
        paths = [
            "{{ CATALOG_DIR }}/" + path.removeprefix(inside) if path.startswith(inside) else path for path in paths
        ]
        body: dict[str, Any] = {"description": entry.description, "driver": entry.driver}
        body["args"] = {"urlpath": paths if len(paths) > 1 else paths[0]}
        if entry.member:
            member = {"description": "Each member that is found is scored", "type": "str", "default": entry.member}
            body["parameters"] = {"member": member}
        lines += _block({entry.name: body}, {}, 2)
        if entry.metadata:
            lines += ["    metadata:", *_block(entry.metadata, entry.comments, 6)]
        lines.append("")
    return "\n".join(lines)


def study_text(study: Mapping[str, Any], comments: Mapping[str, str]) -> str:
    lines = [
        "# `downwind check` shows what this study would pair and fit, and `downwind run` runs it.",
        "# Paths are relative to this file.",
    ]
    for key, value in study.items():
        comment = " ".join(filter(None, [_STUDY_COMMENTS.get(key), comments.get(key)]))
        lines += [""] * bool(comment or key == "targets") + _block({key: value}, {key: comment}, 0)
    if "split" not in study:
        lines += ["", *_comment(_STUDY_COMMENTS["split"], 0), "# split: {test_from: 2020-01-01}"]
    if "scenarios" not in study:
        lines += ["", *_comment(_STUDY_COMMENTS["scenarios"], 0), "# scenarios:"]
        lines += ["#   reference: runs/reference/{member}/*.nc", "#   clean-air: runs/clean-air/{member}/*.nc"]
    return "\n".join(lines) + "\n"


def _block(mapping: Mapping[str, Any], comments: Mapping[str, str], indent: int) -> list[str]:
    lines = []
    for key, value in mapping.items():
        text = yaml.dump({key: value}, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=110 - indent)
        lines += _comment(comments.get(key, ""), indent) + [" " * indent + line for line in text.split("\n")[:-1]]
    return lines


def _comment(text: str, indent: int) -> list[str]:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return [f"{' ' * indent}# {line}" for line in textwrap.wrap(printable, 116 - indent)]


class _Dumper(yaml.SafeDumper):
    """Lists of names on one line, and lists of paths with one on each."""

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style="/" not in str(data))


_Dumper.add_representer(list, _Dumper.represent_list)
