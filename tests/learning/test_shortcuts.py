import numpy as np
import pytest

from downwind.learning import shortcuts
from downwind.learning.methods import METHODS


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        ("nn1", {}),
        ("nn2", {"activation": "tanh"}),
        ("nn1", {"alpha": 30, "epochs": 500, "learning_rate_init": 0.02}),  # stops early
        ("ffnn", {}),
        ("ffnn", {"tol": 0.01, "beta_1": 0.5, "batch_size": 1000}),
        ("ffnn", {"early_stopping": True}),
        ("ffnn", {"activation": "logistic"}),
        ("gaussian_process", {"restarts": 9}),
        ("gaussian_process", {"restarts": 9, "alpha": 0.002}),
    ],
)
def test_a_shortcut_gives_scikit_learns_own_fit(method, parameters):
    random = np.random.default_rng(0)
    x, new = random.normal(size=(2, 365, 20))
    y = x[:, 0] + np.tanh(x[:, 1]) + 0.5 * random.normal(size=len(x))
    own, theirs = (METHODS[method].build(parameters, x.shape[1], 7) for _ in range(2))
    shortcuts.fit(own, x, y)
    np.testing.assert_allclose(own.predict(new), theirs.fit(x, y).predict(new), atol=1e-7)
