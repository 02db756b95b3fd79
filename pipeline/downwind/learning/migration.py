"""Models of format 1, which hold the estimators of scikit-learn 1.9. Later versions cannot build its trees."""

import io
import json
import warnings
from collections.abc import Callable
from typing import Any
from zipfile import ZipFile

import numpy as np

from downwind.learning.forests import tree

NEW_IN_TREES = ("categorical_features", "is_categorical_", "_categorical_encoder", "_preprocessor")


def from_format_1(read: Callable[[bytes], Any], content: bytes) -> Any:
    """What `read` gives for a file of today."""
    from sklearn.exceptions import InconsistentVersionWarning

    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        value = read(_with_trees_as_states(content))
    _build_trees(value)
    return value


def _with_trees_as_states(content: bytes) -> bytes:
    def state(node: dict[str, Any]) -> Any:
        return node["content"] if node.get("__loader__") == "TreeNode" else node

    with ZipFile(io.BytesIO(content)) as old, ZipFile(buffer := io.BytesIO(), "w") as new:
        new.writestr("schema.json", json.dumps(json.loads(old.read("schema.json"), object_hook=state)))
        for name in set(old.namelist()) - {"schema.json"}:
            new.writestr(name, old.read(name))
    return buffer.getvalue()


def _build_trees(value: Any) -> None:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _build_trees(item)
    elif hasattr(value, "estimators_"):
        _build_trees(list(np.ravel(value.estimators_)))
    elif hasattr(value, "tree_"):
        vars(value).update(dict.fromkeys(NEW_IN_TREES), tree_=tree(value.tree_, value.n_features_in_))
