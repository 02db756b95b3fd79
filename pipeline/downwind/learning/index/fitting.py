"""One method fitted to the patches of many places."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from upath import UPath

from downwind.extraction.columns import Column
from downwind.learning.index.methods import PatchMethod, require_torch
from downwind.learning.index.patches import Patches, View
from downwind.learning.methods import Parameters
from downwind.learning.scaling import Fitted
from downwind.study.choices import IndexFraming

MOST_INDEX = 4
"""The index stays within the paper's range of ±4, so an observed zero counts as a sixteenth of the background."""
MOST_VALUES = 2**28
"""Methods that need all rows at once get a random subsample of this many values, which is 1 GiB."""
BATCH = 256


def index_of(concentration: np.ndarray, background: np.ndarray) -> np.ndarray:
    return np.log2(np.clip(concentration / background, 2.0**-MOST_INDEX, 2.0**MOST_INDEX))


def framed(framing: IndexFraming, concentration: np.ndarray, background: np.ndarray) -> np.ndarray:
    if framing == "index":
        return index_of(concentration, background)
    return concentration / background if framing == "background-ratio" else concentration


def unframed(framing: IndexFraming, output: np.ndarray, background: np.ndarray) -> np.ndarray:
    if framing == "index":
        return background * 2**output
    return np.maximum(output, 0) * (background if framing == "background-ratio" else 1)


class PatchFit(Fitted):
    method: str
    parameters: Parameters
    framing: IndexFraming
    view: View
    flat: bool
    centre: float
    spread: float
    """The network or estimator gives (framed target - centre) / spread."""
    size: str | None = None
    weights: dict[str, np.ndarray] = {}  # noqa: RUF012
    estimator: Any = None

    def __call__(self, patches: Patches, samples: np.ndarray) -> np.ndarray:
        """The framed target of each sample."""
        if not len(samples):
            return np.zeros(0)
        load = partial(self.view.flat if self.flat else self.view, patches)
        predict = self._network(load(samples[:1]).shape[1:]) if self.size else self.estimator.predict
        parts = np.array_split(samples, len(samples) // (BATCH if self.size else 4 * BATCH) + 1)
        output = self.centre + self.spread * np.concatenate([predict(load(part)) for part in parts]).astype(float)
        return output.clip(-MOST_INDEX, MOST_INDEX) if self.framing == "index" else output

    def _network(self, shape: tuple[int, ...]) -> Callable[[np.ndarray], np.ndarray]:
        require_torch()
        from downwind.learning.index import networks

        return partial(networks.apply, networks.build(shape, str(self.size), weights=self.weights))


@dataclass(frozen=True)
class Material:
    """A method and all that it could be fitted to. `target` is the framed observation of each of `samples`."""

    method: PatchMethod
    columns: Sequence[Column]
    patches: Patches
    samples: np.ndarray
    target: np.ndarray

    def fit(
        self,
        parameters: Parameters,
        rows: np.ndarray,
        seed: int,
        held_out: np.ndarray | None = None,
        checkpoint: UPath | None = None,
    ) -> PatchFit:
        """Fit to `rows` of the samples. A network stops early on `held_out`, and its parameters say after how long."""
        method, parameters = self.method, self.method.row.start | parameters
        view = View.fit(self.patches, self.samples[rows], self.columns, method.days, method.cells)
        centre, spread = float(self.target[rows].mean()), float(self.target[rows].std()) or 1.0
        flat, target = method.kind != "deepwia" or not method.size, (self.target - centre) / spread
        load = partial(view.flat if flat else view, self.patches)
        fitted: dict[str, Any]
        if method.size:
            from downwind.learning.index.descent import Descent, Examples

            descent = Descent(Examples(load, self.samples[rows], target[rows]), method.size, parameters, seed)
            stopping = None if held_out is None else Examples(load, self.samples[held_out], target[held_out])
            weights, parameters["epochs"] = descent.run(stopping, checkpoint)
            fitted = {"size": method.size, "weights": weights}
        else:
            most = min(method.row.most_rows or len(rows), MOST_VALUES // view.features)
            rows = np.sort(np.random.default_rng(seed).permutation(rows)[:most])
            matrix = np.concatenate(
                [load(part) for part in np.array_split(self.samples[rows], most // BATCH + 1) if len(part)]
            )
            with warnings.catch_warnings(action="ignore"):  # a fit is judged by its validation
                fitted = {"estimator": method.row.build(parameters, view.features, seed).fit(matrix, target[rows])}
        about = {"method": method.name, "parameters": parameters, "framing": method.framing, "flat": flat}
        return PatchFit(view=view, centre=centre, spread=spread, **about | fitted)
