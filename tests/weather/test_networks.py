from functools import partial

import numpy as np
import pytest
import torch
from upath import UPath

from downwind.learning.index import networks
from downwind.learning.index.descent import Descent, Examples

SETTINGS = {"learning_rate": 0.01, "epoch_decay": 0.1, "batch_size": 32, "epochs": 4, "patience": 2}


def test_the_papers_size_has_49_convolutions_and_takes_nine_cells_to_one():
    network, run = networks.build((3, 9, 9, 30), "paper"), []
    for name, layer in network.named_modules():
        assert "Pool" not in type(layer).__name__
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_hook(lambda _, inputs, output, name=name: run.append((name, inputs[0], output)))
    assert networks.apply(network, np.zeros((2, 3, 9, 9, 30), "f4")).shape == (2,)
    main = [(inputs, output) for name, inputs, output in run if "shortcut" not in name]
    assert len(main) == 49
    assert max(output.shape[1] for *_, output in run) == 512
    assert (main[0][0].shape, main[-1][1].shape) == ((6, 30, 9, 9), (6, 512, 1, 1))
    assert (network.time.num_layers, network.time.hidden_size) == (1, 1024)


def test_the_papers_mlp_has_nine_layers_with_512_units_in_the_fifth():
    widths = [one.out_features for one in networks.build((100,), "paper") if isinstance(one, torch.nn.Linear)]
    assert (len(widths), widths[4], max(widths)) == (9, 512, 512)


@pytest.mark.parametrize(("size", "cells"), [("small", 1), ("small", 3), ("small", 9), ("small", 13), ("paper", 9)])
def test_every_cell_and_day_reaches_the_output(size, cells):
    batch = torch.randn(1, 3, cells, cells, 4, generator=torch.Generator().manual_seed(0)).requires_grad_()
    networks.build(batch.shape[1:], size).cpu().eval()(batch).sum().backward()
    assert (batch.grad.abs().sum(dim=-1) > 0).all()


def examples(seed, sign=1, count=96, fail_at=None):
    inputs, calls = np.random.default_rng(seed).normal(size=(count, 2, 3, 3, 2)).astype("f4"), []

    def load(samples):
        calls.append(len(samples))
        if len(calls) == fail_at:
            raise KeyboardInterrupt
        return inputs[samples]

    return Examples(load, np.arange(count), sign * inputs[..., 0].mean(axis=(1, 2, 3)) * 4), calls


@pytest.mark.filterwarnings("error")
def test_the_same_seed_gives_the_same_estimates_in_any_batches():
    """A GPU's defaults would break both."""
    inputs = np.random.default_rng(0).normal(size=(256, 3, 9, 9, 30)).astype("f4")
    training = Examples(inputs.__getitem__, np.arange(len(inputs)), inputs[:, -1, 4, 4, 0])
    first, second = (Descent(training, "small", SETTINGS | {"epochs": 2}, 1) for _ in range(2))
    for descent in (first, second):
        descent.run(training, None)
    in_parts = [networks.apply(second.network, part) for part in np.array_split(inputs, 37)]
    np.testing.assert_allclose(np.concatenate(in_parts), networks.apply(first.network, inputs), rtol=0, atol=1e-5)


def test_training_resumes_from_its_checkpoint_with_the_same_numbers(tmp_path):
    descent, checkpoint = partial(Descent, size="small", parameters=SETTINGS, seed=1), UPath(tmp_path, "fit.pt")
    whole, _ = descent(examples(0)[0]).run(None, None)
    with pytest.raises(KeyboardInterrupt):
        descent(examples(0, fail_at=1 + 2 * 3 + 2)[0]).run(None, checkpoint)  # within the third epoch
    again, calls = examples(0)
    resumed, epochs = descent(again).run(None, checkpoint)
    assert (epochs, sum(calls[1:])) == (4, 2 * 96)
    for name, values in whole.items():
        np.testing.assert_allclose(resumed[name], values, rtol=0, atol=1e-6)


def test_training_stops_once_the_held_out_error_rises_and_keeps_the_best_epoch():
    training, calls = examples(0, count=320)
    weights, best = Descent(training, "small", SETTINGS | {"epochs": 30}, 1).run(examples(1, sign=-1)[0], None)
    assert sum(calls[1:]) == 320 * (best + SETTINGS["patience"]) < 320 * 30
    short, _ = Descent(training, "small", SETTINGS | {"epochs": best}, 1).run(None, None)
    np.testing.assert_allclose(weights["output.weight"], short["output.weight"], atol=1e-6)
