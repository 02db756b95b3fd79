"""The networks. Only this module and `descent` import PyTorch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import nn


@dataclass(frozen=True)
class Size:
    blocks: tuple[int, ...]
    channels: tuple[int, ...]
    """Of each stage."""
    narrowing: int
    """How many times fewer channels a block has inside."""
    memory: int
    """The GRU's width."""
    layers: tuple[int, ...]
    """The widths of the MLP's hidden layers."""


SIZES = {
    "paper": Size((3, 4, 6, 3), (64, 128, 256, 512), 4, 1024, (32, 64, 128, 256, 512, 256, 128, 64)),
    "small": Size((1, 1), (24, 32), 2, 32, (32, 32, 32, 64, 128, 64, 32, 32)),
}


def _convolution(inputs: int, outputs: int, kernel: int = 1, padding: int = 0) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, padding=padding, bias=False), nn.BatchNorm2d(outputs)]


class Block(nn.Module):
    """ResNet's bottleneck block. Without padding, it takes `shrink` cells off each side."""

    def __init__(self, inputs: int, outputs: int, narrowing: int, shrink: int | None) -> None:
        super().__init__()
        inner, (kernel, padding) = outputs // narrowing, (3, 1) if shrink is None else (2 * shrink + 1, 0)
        self.main = nn.Sequential(
            *_convolution(inputs, inner),
            nn.ReLU(inplace=True),
            *_convolution(inner, inner, kernel, padding),
            nn.ReLU(inplace=True),
            *_convolution(inner, outputs),
        )
        nn.init.zeros_(self.main[-1].get_parameter("weight"))  # each block starts as its shortcut
        self.shortcut = nn.Identity() if shrink is None else nn.Sequential(*_convolution(inputs, outputs, kernel))

    def forward(self, cells: torch.Tensor) -> torch.Tensor:
        return torch.relu_(self.main(cells) + self.shortcut(cells))


class DeepWIA(nn.Module):
    """A ResNet takes each day's patch to one cell, and a GRU takes the days to the last one's index."""

    def __init__(self, channels: int, cells: int, size: Size) -> None:
        super().__init__()
        rings, width = cells // 2, size.channels[0]
        # Each stage takes off one ring of cells while there are any, and the first convolution takes the rest.
        layers = [*_convolution(channels, width, 2 * max(rings - len(size.blocks), 0) + 1), nn.ReLU(inplace=True)]
        for stage, (count, outputs) in enumerate(zip(size.blocks, size.channels, strict=True)):
            layers.append(Block(width, outputs, size.narrowing, int(stage < rings)))
            layers += [Block(outputs, outputs, size.narrowing, None) for _ in range(count - 1)]
            width = outputs
        self.space = nn.Sequential(*layers)
        self.time = nn.GRU(width, size.memory, batch_first=True)
        self.output = nn.Linear(size.memory, 1)

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        """From (sample, day, y, x, channel)."""
        days = self.space(batch.flatten(0, 1).permute(0, 3, 1, 2)).reshape(*batch.shape[:2], -1)
        return self.output(self.time(days)[0][:, -1])[:, 0]


def _mlp(features: int, size: Size) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((features, *size.layers)):
        layers += [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Linear(size.layers[-1], 1), nn.Flatten(0))


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def build(
    shape: tuple[int, ...], size: str, seed: int = 0, weights: Mapping[str, np.ndarray] | None = None
) -> nn.Module:
    """The network for samples of this shape, on the GPU if there is one: deepWIA for patches, the MLP for rows."""
    with torch.random.fork_rng(devices=[]):
        torch.random.default_generator.manual_seed(seed)
        network = _mlp(shape[0], SIZES[size]) if len(shape) == 1 else DeepWIA(shape[-1], shape[1], SIZES[size])
    if weights:
        network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return network.to(device())


@contextmanager
def repeatable() -> Iterator[None]:
    """Sums are then taken in one order on any cores, and a GPU does not round their terms to three digits."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_num_threads(before)


def apply(network: nn.Module, batch: np.ndarray) -> np.ndarray:
    with torch.inference_mode(), repeatable():
        return network.eval()(torch.from_numpy(batch).to(device())).cpu().numpy().astype(float)
