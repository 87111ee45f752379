"""Patient representations, outcome predictions and subtypes from health records, notes and knowledge graphs.

Names load on first use, so that the command line starts without importing PyTorch.
"""

import os
from importlib import import_module
from typing import Any

# OpenMP's threads otherwise spin for so long that two runs on the same cores each take twenty times longer.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

_HOMES = {
    "CMF": "models.cmf",
    "Collection": "collection",
    "DCAE": "models.dcae",
    "DCMF": "models.dcmf",
    "DCMFClassifier": "models.supervised",
    "DCMFRegressor": "models.supervised",
    "Matrix": "collection",
    "PhenoweaveError": "errors",
    "Result": "study.result",
    "SDAE": "models.sdae",
    "Study": "spec",
    "compare_groups": "stats.compare",
    "find_mentions": "notes.mentions",
    "gra_similarity": "graph.gra",
    "load": "study.result",
    "run": "study.running",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
