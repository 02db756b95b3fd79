"""Writes study-file.md's reference and study.schema.json from the schema. `make docs` runs it."""

import json
from pathlib import Path

from downwind.study.schema import Study

DOCS = Path(__file__).parent
MARK = "<!-- Written by `make docs` from here on. -->\n"
WORDS = {"string": "text", "integer": "whole number", "boolean": "true or false", "object": "mapping"}


def for_editors():
    """The schema, with the short forms that a study may use and without what its recipe supplies."""

    def relaxed(node):
        if isinstance(node, list):
            return list(map(relaxed, node))
        if not isinstance(node, dict):
            return node
        node = {key: relaxed(value) for key, value in node.items()}
        if node.get("items") == {"type": "string"}:
            node |= {"type": ["array", "string"], "items": {"type": ["string", "number"]}}
        return node | {"type": ["array", "string"]} if "prefixItems" in node else node

    schema = relaxed(Study.model_json_schema())
    schema["properties"]["methods"]["type"] = ["object", "array", "string"]
    for name, types in {"Target": ["null"], "Method": ["null"], "Scenario": ["string", "array"]}.items():
        schema["$defs"][name]["type"] = ["object", *types]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema | {"required": ["model", "targets"]}


def kind(node):
    if "$ref" in node:
        name = node["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "anyOf" in node:
        return " or ".join(kind(option) for option in node["anyOf"] if option.get("type") != "null")
    if choices := node.get("enum", [node["const"]] if "const" in node else None):
        return ", ".join(f"`{choice}`" for choice in choices)
    if node.get("type") == "array":
        return f"list of {kind(node['items'])}" if "items" in node else "range"
    if isinstance(inner := node.get("additionalProperties"), dict):
        return f"{kind(inner)}, by name"
    return node.get("format") or WORDS.get(node["type"], node["type"])


def reference():
    schema, lines = Study.model_json_schema(), []
    for name, section in ({"Study": schema} | schema["$defs"]).items():
        lines += ["", f"### {name}", "", *([section["description"], ""] if "description" in section else [])]
        lines += ["| key | value | default | meaning |", "|---|---|---|---|"]
        for key, node in section["properties"].items():
            default = node.get("default")
            shown = "" if default in (None, "", []) or "$ref" in node else f"`{json.dumps(default)}`".replace('"', "")
            meaning = " ".join(node.get("description", "").split()).replace("|", r"\|")
            lines.append(f"| `{key}` | {kind(node)} | {shown} | {meaning} |")
    return "\n".join(lines) + "\n"


def files():
    introduction = (DOCS / "study-file.md").read_text().partition(MARK)[0]
    return {
        DOCS / "study-file.md": introduction + MARK + reference(),
        DOCS / "study.schema.json": json.dumps(for_editors(), indent=1, ensure_ascii=False) + "\n",
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
