"""Training a network by gradient descent, with early stopping and a checkpoint after each epoch."""

import io
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn, update_bn
from upath import UPath

from downwind.learning.index import networks
from downwind.learning.methods import Parameters
from downwind.storage import publishing

MOST_AVERAGED = 500
"""Steps."""
NORMALISING_BATCHES = 6
LEAST_STEPS, LEAST_BATCH = 32, 32
"""With few samples, batches shrink as far as this, so that an epoch still has that many steps."""


@dataclass(frozen=True)
class Examples:
    load: Callable[[np.ndarray], np.ndarray]
    """Gathers the inputs of some samples."""
    samples: np.ndarray
    target: np.ndarray

    def error(self, network: torch.nn.Module) -> float:
        parts = np.array_split(self.samples, len(self.samples) // 256 + 1)
        output = np.concatenate([networks.apply(network, self.load(part)) for part in parts])
        return float(np.mean((output - self.target) ** 2))


class Descent:
    """AdamW on the mean squared error. What is judged and kept is the running mean of about an epoch's weights.

    Weights decay by the share `epoch_decay` in an epoch, so that one setting suits few samples and many.
    """

    def __init__(self, examples: Examples, size: str, parameters: Parameters, seed: int) -> None:
        self.examples, self.parameters, self.seed = examples, parameters, seed
        self.network = networks.build(examples.load(examples.samples[:1]).shape[1:], size, seed)
        count, rate = len(examples.samples), parameters["learning_rate"]
        self.batches = max(count // parameters["batch_size"], min(count // LEAST_BATCH, LEAST_STEPS), 1)
        decay = parameters["epoch_decay"] / (rate * self.batches)
        self.optimizer = torch.optim.AdamW(self.network.parameters(), rate, weight_decay=decay, fused=True)
        averaging = get_ema_multi_avg_fn(1 - 1 / min(self.batches, MOST_AVERAGED))
        self.average = AveragedModel(self.network, networks.device(), multi_avg_fn=averaging)

    def step(self, batch: np.ndarray, target: np.ndarray) -> None:
        inputs, wanted = (
            torch.from_numpy(one.astype("f4", copy=False)).to(networks.device()) for one in (batch, target)
        )
        self.optimizer.zero_grad()
        torch.nn.functional.mse_loss(self.network(inputs), wanted).backward()
        self.optimizer.step()
        self.average.update_parameters(self.network)

    def epoch(self, number: int) -> None:
        """The order of samples follows from the seed and the epoch, so a resumed run goes as a whole one would."""
        examples, last = self.examples, deque[np.ndarray](maxlen=NORMALISING_BATCHES)
        order = np.random.default_rng([self.seed, number]).permutation(len(examples.samples))
        with networks.repeatable():
            for rows in np.array_split(order, self.batches):
                last.append(examples.load(examples.samples[rows]))
                self.step(last[-1], examples.target[rows])
            # Averaged weights have other statistics than any of their parts.
            update_bn(map(torch.from_numpy, last), self.average, networks.device())

    def run(self, held_out: Examples | None, checkpoint: UPath | None) -> tuple[dict[str, np.ndarray], int]:
        """The weights, and the epochs that gave them: the best on `held_out`, or else the last."""
        parts: dict[str, Any] = {"network": self.network, "optimizer": self.optimizer, "average": self.average}
        state: dict[str, Any] = {"epoch": 0, "best_epoch": 0, "best_error": np.inf}
        if checkpoint and checkpoint.exists():
            state = torch.load(io.BytesIO(checkpoint.read_bytes()), map_location="cpu", weights_only=True)
            for name, part in parts.items():
                part.load_state_dict(state[name])
        while state["epoch"] < min(self.parameters["epochs"], state["best_epoch"] + self.parameters["patience"]):
            self.epoch(state["epoch"])
            state["epoch"] += 1
            error = held_out.error(self.average) if held_out else -state["epoch"]
            if error < state["best_error"]:
                weights = {name: value.cpu().clone() for name, value in self.average.module.state_dict().items()}
                state |= {"best_epoch": state["epoch"], "best_error": error, "best": weights}
            if checkpoint:
                with publishing(checkpoint) as file:
                    torch.save(state | {name: part.state_dict() for name, part in parts.items()}, file)
        if "best" not in state or not all(value.isfinite().all() for value in state["best"].values()):
            raise ArithmeticError("the fit diverged")
        return {name: value.numpy() for name, value in state["best"].items()}, state["best_epoch"]
