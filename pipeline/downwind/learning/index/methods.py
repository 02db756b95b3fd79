"""The methods of a weather index: its two networks, and any other method on the flattened patches."""

import dataclasses
from dataclasses import dataclass
from importlib.util import find_spec

from downwind.errors import InputError, suggest
from downwind.learning import methods
from downwind.learning.index.background import BACKGROUND
from downwind.learning.methods import Method, Parameters
from downwind.learning.space import log, read_axis, typed
from downwind.study.choices import IndexFraming
from downwind.study.schema import Study

_NETWORK = Method(
    "torch",
    {"learning_rate": 0.01, "epoch_decay": 0.3, "batch_size": 256, "epochs": 40, "patience": 3},
    {"learning_rate": log(3e-4, 3e-2), "epoch_decay": log(0.02, 0.8), "batch_size": (64, 128, 256, 512)},
    lambda n, d: n * (1.0 + 0.1 * d),
)
NETWORKS = {"deepwia": _NETWORK, "mlp": dataclasses.replace(_NETWORK, seconds=lambda n, d: n * (0.3 + 0.02 * d))}
AT_PAPER_SIZE = {"learning_rate": 0.001}
PAPER_COST = 30
"""Roughly how many times longer the paper's size takes."""
ON_PATCHES: dict[str, Parameters] = {
    "random_forest": {"max_features": "sqrt", "n_estimators": 50},
    "xgboost": {"n_estimators": 300, "learning_rate": 0.05, "max_depth": 6, "colsample_bytree": 0.1},
    "tweedie": {"power": 0, "link": "identity"},
}
"""Starting points for many rows of many alike features, and a target of either sign."""


@dataclass(frozen=True)
class PatchMethod:
    name: str
    kind: str
    row: Method
    framing: IndexFraming
    days: int
    cells: int
    size: str | None
    """None for a method that is no network."""

    @classmethod
    def of(cls, name: str, study: Study) -> PatchMethod:
        settings, index = study.methods[name], study.weather_index
        assert index
        kind = settings.like or name
        if name in (BACKGROUND, *methods.RESERVED):
            raise InputError(f'"{name}" is the name of a baseline, which always runs. Call the method something else.')
        if not settings.estimator and kind not in (known := [*NETWORKS, *methods.METHODS]):
            raise InputError(f'There is no method "{kind}". {suggest(kind, known)}')
        fixed = {key: typed(value) for key, value in settings.parameters.items()}
        if network := kind in NETWORKS and not settings.estimator:
            require_torch()
            row = NETWORKS[kind]
            for key in (fixed | settings.space).keys() - row.start.keys():
                raise InputError(f'Method "{name}" has no parameter "{key}". {suggest(key, row.start)}')
            space = {key: axis for key, axis in row.space.items() if key not in fixed}
            space |= {key: read_axis(axis, f"methods.{name}.space.{key}") for key, axis in settings.space.items()}
            start = row.start | (AT_PAPER_SIZE if index.size == "paper" else {})
            row = dataclasses.replace(row, space=space, start=start)
        else:
            row = methods.method(kind, settings)
        row = dataclasses.replace(row, start=row.start | ON_PATCHES.get(kind, {}) | fixed)
        shape = settings.days or index.days, settings.cells or index.cells
        return cls(name, kind, row, settings.framing or "index", *shape, index.size if network else None)

    def seconds(self, samples: int, variables: int) -> float:
        """Roughly how long one fit takes on one core."""
        width = variables * self.days * self.cells**2 / 100
        if self.kind == "random_forest":  # a split tries the root of the features
            width = width**0.5 / 10
        return self.row.seconds(samples / 1000, width) * (PAPER_COST if self.size == "paper" else 1)


def require_torch() -> None:
    if not find_spec("torch"):
        raise InputError(
            "The weather index's networks need PyTorch, which is not installed. Get it with `make torch`, or with "
            "`pip install torch` (https://pytorch.org has a build for each GPU, and a small one for CPUs)."
        )
