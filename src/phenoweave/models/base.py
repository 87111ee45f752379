"""What all estimators share: taking any kind of input, checking settings, and saving."""

from abc import abstractmethod
from importlib import import_module
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from phenoweave import storage
from phenoweave.collection import Collection, Matrix
from phenoweave.errors import PhenoweaveError, listed
from phenoweave.models.inputs import Inputs, Rows

_CHOICES = {
    "recipe": ("default", "paper"),
    "architecture": ("pooled", "mirrored"),
    "activation": ("tanh", "sigmoid", "relu"),
}
_WHOLE = dict.fromkeys(("n_components", "n_clusters", "epochs", "max_width", "max_iter", "n_members"), 1)
_WHOLE |= {"pretrain_epochs": 0, "depth": 0, "batch_size": 2}
_REAL = dict.fromkeys(("noise", "dropout", "validation_fraction", "holdout"), 0.99) | {"alpha": 1}
_REAL |= dict.fromkeys(("learning_rate", "weight_decay", "reconstruction", "l1", "regularization", "tol"), np.inf)


class Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    entity: str | None
    random_state: Any
    inputs_: Inputs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _check_settings(self) -> None:
        for name, value in self.get_params().items():
            if value is None:
                continue
            if name in _CHOICES and value not in _CHOICES[name]:
                raise PhenoweaveError(f"{name}={value!r} is none of {listed(_CHOICES[name])}.")
            if name in _WHOLE and not (isinstance(value, Integral) and value >= _WHOLE[name]):  # type: ignore[operator]
                raise PhenoweaveError(f"{name}={value!r} must be a whole number of {_WHOLE[name]} or more.")
            if name in _REAL and not (isinstance(value, Real) and 0 <= float(value) <= _REAL[name]):
                raise PhenoweaveError(f"{name}={value!r} must be a number from 0 to {_REAL[name]}.")

    def _given(self, names: Any) -> dict[str, Any]:
        """The settings that override the recipe."""
        return {name: value for name, value in self.get_params().items() if value is not None and name in names}

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _as_collection(self, X: Any, fitting: bool) -> Collection:
        if isinstance(X, Collection | Matrix):
            return X if isinstance(X, Collection) else Collection({"X" if fitting else self.inputs_.blocks[0].name: X})
        if not fitting and len(self.inputs_.blocks) > 1:
            raise PhenoweaveError(
                f"This model was fitted on several matrices ({listed(b.name for b in self.inputs_.blocks)}). "
                "Pass a Collection."
            )
        if not fitting and not hasattr(self, "n_features_in_"):
            block = self.inputs_.blocks[0]
            return Collection({block.name: Matrix(X, self.inputs_.entity, block.entity)})
        if hasattr(X, "column_names"):
            X = X.to_pandas()
        known = [] if fitting else list(getattr(self, "feature_names_in_", []))
        if known and set(known) <= set(getattr(X, "columns", [])):
            X = X[known]
        X = validate_data(self, X, reset=fitting, accept_sparse="csr", dtype=np.float32, ensure_all_finite="allow-nan")
        return Collection({"X": Matrix(X, self.entity or "row", "column")})

    def _training_data(self, X: Any) -> tuple[Collection, str]:
        self._check_settings()
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        data = self._as_collection(X, fitting=True)
        entity = self.entity or data.entity
        data.touching(entity)
        if data.sizes[entity] < 2:
            raise PhenoweaveError(f"Fitting needs at least 2 rows, but there is {data.sizes[entity]} sample.")
        return data, entity

    def _rows(self, X: Any) -> Rows:
        check_is_fitted(self, "inputs_")
        return Rows(self.inputs_, self._as_collection(X, fitting=False))

    @abstractmethod
    def _learned(self) -> dict[str, Any]:
        """What scores a new row, besides the inputs. It must hold nothing about the training rows."""

    @abstractmethod
    def _restore(self, learned: dict[str, Any]) -> None: ...

    def state(self) -> dict[str, Any]:
        check_is_fitted(self, "inputs_")
        settings = self.get_params() | ({} if isinstance(self.random_state, Integral) else {"random_state": None})
        names = {name: getattr(self, name) for name in ("n_features_in_", "feature_names_in_") if hasattr(self, name)}
        return {
            "class": type(self).__name__,
            "settings": settings,
            "names": names,
            "inputs": self.inputs_.state(),
            "learned": self._learned(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        kind = getattr(import_module("phenoweave"), state["class"])
        if not (isinstance(kind, type) and issubclass(kind, cls)):
            raise PhenoweaveError(f"This file holds a {state['class']}, not a {cls.__name__}. Load it with that class.")
        model = kind(**state["settings"] | ({"device": "auto"} if "device" in state["settings"] else {}))
        for name, value in (state["names"] | {"inputs_": Inputs.from_state(state["inputs"])}).items():
            setattr(model, name, value)
        model._restore(state["learned"])
        return model

    def save(self, folder: str | Path) -> None:
        """Write what is needed to score new rows, as JSON and safetensors. Training rows' own factors are left out."""
        storage.save(Path(folder), "estimator", self.state())

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read a model that `save` wrote."""
        return cls.from_state(storage.load(Path(folder), "estimator"))
