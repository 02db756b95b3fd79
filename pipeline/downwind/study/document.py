"""YAML files as people type them, within stated limits."""

from typing import Any

import fsspec
import yaml

from downwind.errors import InputError

MOST_BYTES = 1_000_000
MOST_VALUES = 200_000
MOST_DEPTH = 30


class _Loader(yaml.SafeLoader):
    """Reads plain values as text, which the schema then converts.

    YAML's own guesses would turn the station NO into false, the code 010 into 8 and the offset +5:30 into 330.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def read_yaml(path: str, what: str) -> dict[str, Any]:
    """The mapping in a YAML file. `what` names the kind of file in messages."""
    try:
        with fsspec.open(path, "rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror or 'not found'}. Check the path.") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"The {what} {path} is larger than {MOST_BYTES:,} bytes. Is it the right file?")
    document = parse_yaml(content, path)
    if not isinstance(document, dict):
        raise InputError(f"The {what} {path} must hold lines of `key: value`.")
    return document


def parse_yaml(content: bytes | str, where: str) -> Any:
    try:
        loader = _Loader(content)
        node = loader.get_single_node()
        if node is None:
            return None
        _check(node, where)
        return loader.construct_document(node)
    except RecursionError:
        raise InputError(f"{where} is nested more than {MOST_DEPTH} levels deep.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where}{line}: not valid YAML: {error.problem}. Check indentation and quotes.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{where} is not UTF-8 text ({str(error).splitlines()[0]}). Save it as UTF-8.") from None


def _check(root: yaml.Node, where: str) -> None:
    """Refuse a repeated key, and aliases or nesting past the limits."""
    pending, count = [(root, 0)], 0
    while pending:
        node, depth = pending.pop()
        count += 1
        if count > MOST_VALUES or depth > MOST_DEPTH:
            raise InputError(f"{where} expands to more than {MOST_VALUES:,} values or {MOST_DEPTH} levels of nesting.")
        if isinstance(node, yaml.SequenceNode):
            pending += [(child, depth + 1) for child in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for name, child in node.value:
                if not isinstance(name, yaml.ScalarNode) or name.value in seen:
                    problem = f'repeats the key "{name.value}"' if isinstance(name.value, str) else "needs quotes"
                    raise InputError(f"{where}, line {name.start_mark.line + 1}, {problem}.")
                seen.add(name.value)
                pending.append((child, depth + 1))
