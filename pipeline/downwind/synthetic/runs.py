"""The runs of a synthetic world, from its seed."""

from dataclasses import dataclass

import numpy as np

from downwind.errors import InputError
from downwind.storage import key
from downwind.synthetic.atmosphere import Atmosphere, simulate

SCENARIOS = {"reference": 1.0, "moderate-cut": 0.65, "deep-cut": 0.3}
"""Human emissions in each scenario, as a share of the training run's."""
TRAINING_START, SCENARIO_START = 2016, 2030


@dataclass(frozen=True)
class World:
    """The seed and size of a synthetic world. Each run has random numbers of its own, whatever the size."""

    seed: int = 0
    training_years: int = 3
    members: int = 3
    years: int = 2
    stations: int = 4
    sizes: bool = True
    step_hours: int = 3

    def __post_init__(self) -> None:
        if self.seed < 0 or min(self.training_years, self.members, self.years) < 1:
            raise InputError("The demo needs a seed of 0 or more, and at least one year and one member.")
        if self.stations not in range(1, 5) or self.step_hours not in (1, 2, 3):
            raise InputError("The demo has 1 to 4 stations, and steps of 1 to 3 hours.")

    def random(self, *names: str) -> np.random.Generator:
        return np.random.default_rng(int(key(self.seed, names), 16))

    @property
    def member_names(self) -> list[str]:
        return [f"r{number + 1}" for number in range(self.members)]

    def nudged(self) -> Atmosphere:
        """The training run, whose weather the stations measured."""
        return simulate(self.random("nudged"), TRAINING_START, self.training_years, self.step_hours, episodes=True)

    def free_running(self, scenario: str, member: str) -> Atmosphere:
        """A member's own weather, under the reference's emissions."""
        return simulate(self.random("weather", scenario, member), SCENARIO_START, self.years, self.step_hours)
