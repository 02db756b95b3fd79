"""Station-level air quality from coarse model output, carried into emission scenarios.

Each command is a function of the same name. They are imported when first used, which keeps the command line quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from downwind.errors import DownwindError, InputError
    from downwind.learning.model import Downscaler
    from downwind.stages.extract import extract
    from downwind.stages.flow import check, run, score
    from downwind.stages.ingest import ingest
    from downwind.stages.init import init
    from downwind.stages.obs import obs
    from downwind.stages.results import Results
    from downwind.stages.servers import load_model, model_inputs, serve, ui
    from downwind.synthetic.world import demo

_HOMES = {
    "DownwindError": "errors",
    "InputError": "errors",
    "Downscaler": "learning.model",
    "Results": "stages.results",
    "check": "stages.flow",
    "demo": "synthetic.world",
    "extract": "stages.extract",
    "ingest": "stages.ingest",
    "init": "stages.init",
    "load_model": "stages.servers",
    "model_inputs": "stages.servers",
    "obs": "stages.obs",
    "run": "stages.flow",
    "score": "stages.flow",
    "serve": "stages.servers",
    "ui": "stages.servers",
}
__all__ = [
    "Downscaler", "DownwindError", "InputError", "Results", "check", "demo", "extract", "ingest", "init",
    "load_model", "model_inputs", "obs", "run", "score", "serve", "ui",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'downwind' has no attribute {name!r}")
    return getattr(importlib.import_module(f"downwind.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
