"""The functions of expressions that come from MetPy."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class FromMetPy:
    name: str
    takes: tuple[str, ...]
    gives: str
    """The units of each argument, and of the result."""

    def __call__(self, *arguments: Any) -> np.ndarray:
        from metpy import calc
        from metpy.units import units

        quantities = map(units.Quantity, np.broadcast_arrays(*arguments), self.takes, strict=True)
        return getattr(calc, self.name)(*quantities).m_as(self.gives)


METEOROLOGY = {
    "potential_temperature": FromMetPy("potential_temperature", ("Pa", "K"), "K"),
    "equivalent_potential_temperature": FromMetPy("equivalent_potential_temperature", ("Pa", "K", "K"), "K"),
    "mixing_ratio": FromMetPy("saturation_mixing_ratio", ("Pa", "K"), "kg / kg"),  # at the dew point
    "dewpoint": FromMetPy("dewpoint_from_specific_humidity", ("Pa", "kg / kg"), "K"),
}
