"""Forests as a few plain arrays, which are saved and loaded far quicker than an object for each tree."""

from typing import Any

import numpy as np

KINDS = ("RandomForestRegressor", "ExtraTreesRegressor")
FIELDS = {"left_child": np.int32, "right_child": np.int32, "feature": np.int32, "threshold": np.float64}


def packs(value: Any) -> bool:
    return type(value).__name__ in KINDS and value.categorical_features is None


def pack(forest: Any) -> dict[str, np.ndarray]:
    """The nodes of a scikit-learn forest's trees, one tree after another."""
    states = [tree.tree_.__getstate__() for tree in forest.estimators_]
    nodes = np.concatenate([state["nodes"] for state in states])
    return {name: nodes[name].astype(kind) for name, kind in FIELDS.items()} | {
        "value": np.concatenate([state["values"].ravel() for state in states]),
        "shapes": np.array([(state["node_count"], state["max_depth"]) for state in states]),
    }


def tree(state: dict[str, Any], width: int) -> Any:
    """A compiled tree of scikit-learn on `width` numeric features. Its nodes need only `FIELDS`."""
    from sklearn.tree._tree import NODE_DTYPE, Tree

    nodes, built = np.zeros(state["node_count"], NODE_DTYPE), Tree(width, np.ones(1, np.intp), 1, np.full(width, -1))
    for name in FIELDS:
        nodes[name] = state["nodes"][name]
    built.__setstate__(state | {"nodes": nodes})
    return built


class Forest:
    """A packed forest. It predicts through scikit-learn's compiled trees, and takes no missing values."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays, self.trees = arrays, []
        width, start = int(arrays["feature"].max(initial=0)) + 1, 0
        for count, depth in arrays["shapes"]:
            own, start = slice(start, start + count), start + count
            nodes, values = {name: arrays[name][own] for name in FIELDS}, arrays["value"][own].reshape(-1, 1, 1)
            self.trees.append(tree({"max_depth": depth, "node_count": count, "nodes": nodes, "values": values}, width))

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        single = np.ascontiguousarray(inputs, np.float32)
        return np.sum([tree.value.ravel()[tree.apply(single)] for tree in self.trees], axis=0) / len(self.trees)
