"""SHAP values by the permutation method, for any model."""

from collections.abc import Callable, Sequence

import numpy as np

ROWS_AT_ONCE = 40_000


def shap_values(
    predict: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    background: np.ndarray,
    groups: Sequence[Sequence[int]],
    seed: int,
) -> np.ndarray:
    """Each group of columns' contribution to each row's estimate, against the mean estimate of `background`.

    From each background row, the groups are switched to the explained row's values in a random order, and back in the
    same order. A group's contribution is the mean step that its switches cause, so the contributions add up exactly.
    All switches go through `predict` in large batches, which is what makes this quick.
    """
    count, random = len(groups), np.random.default_rng(seed)
    group_of = np.zeros(rows.shape[1], dtype=int)
    for index, columns in enumerate(groups):
        group_of[list(columns)] = index
    stage = np.arange(2 * count)[:, None]
    values = []
    for part in np.array_split(rows, min(len(rows), len(rows) * len(background) * 2 * count // ROWS_AT_ONCE + 1)):
        turn = random.permuted(np.tile(np.arange(count), (len(part), len(background), 1)), axis=2)
        column_turn = turn[:, :, None, group_of]
        switched = (column_turn < stage) & (column_turn >= stage - count)
        mixed = np.where(switched, part[:, None, None, :], background[None, :, None, :])
        path = predict(mixed.reshape(-1, rows.shape[1])).reshape(len(part), len(background), 2 * count)
        change = np.roll(path, -1, axis=2) - path
        values.append(np.take_along_axis(change[..., :count] - change[..., count:], turn, axis=2).mean(axis=1) / 2)
    return np.concatenate(values)
