"""Labels as they were written, and as the models take them. Test rows have no say in what the task is."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit, log_softmax, softmax

from phenoweave import spec
from phenoweave.errors import PhenoweaveError, TooLittleData, listed, suggest
from phenoweave.spec.data import Spelling
from phenoweave.tables.cells import NO, YES, is_missing, level_key, spellings
from phenoweave.tables.numbers import read_numbers

MOST_CLASSES = 300
_MOST_NUMBERED_CLASSES = 20
_FEWEST_SUBJECTS = 10
_SMALL_COHORT = 50
UNSEEN = -2
"""The label of a row whose class no training row has."""


def _distinct(cells: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The distinct texts, with missing ones blank, and each row's place among them."""
    encoded = cells.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    return ["" if is_missing(text) else text for text in encoded.dictionary.to_pylist()], encoded.indices.to_numpy()


def _listed_in(text: str) -> list[str]:
    return [piece for piece in re.split(r"\s*[|;,]\s*", text.strip()) if piece]


@dataclass
class Target:
    """Classes are numbered, with -1 for no label. Flags and values are columns, with NaN."""

    task: str
    classes: list[str]
    """For two classes the second is the positive one."""
    name: str = "label"
    against_rest: bool = False
    separator: str | None = None
    """That of the file which holds the labels, which can settle a decimal comma."""

    @property
    def classified(self) -> bool:
        return self.task in ("binary", "multiclass")

    def encode(self, columns: list[pa.ChunkedArray]) -> np.ndarray:
        read = [_distinct(column) for column in columns]
        texts, index = read[0]
        keys = [level_key(name) for name in self.classes]
        if self.classified:
            place = {key: i for i, key in enumerate(keys)}
            if self.task == "binary" and keys[1] in YES and keys[0] in NO:
                place = dict.fromkeys(NO, 0) | dict.fromkeys(YES, 1)
            other = 0 if self.against_rest else UNSEEN
            return np.array([place.get(level_key(text), other) if text else -1 for text in texts])[index]
        if self.task == "regression":
            numbers = read_numbers(texts, Spelling(separator=self.separator), self.name)
            if odd := [text for text, number in numbers.items() if number is None or np.isinf(number)]:
                raise PhenoweaveError(
                    f"The {self.name} holds {listed(odd, 3)}, which is no finite number. Mend it or leave it blank."
                )
            return np.array([numbers[text] for text in texts], float)[index, None]
        if len(read) == 1:
            held = [set(map(level_key, _listed_in(text))) for text in texts]
            return np.array([[float(key in found) if found else np.nan for key in keys] for found in held])[index]
        flag = dict.fromkeys(YES, 1.0) | dict.fromkeys(NO, 0.0) | {"": np.nan}
        if odd := [text for texts, _ in read for text in texts if level_key(text) not in flag]:
            raise PhenoweaveError(f"Several label columns must hold only yes and no, but they hold {listed(odd, 3)}.")
        return np.column_stack([np.array([flag[level_key(text)] for text in texts])[index] for texts, index in read])

    def given(self, labels: np.ndarray) -> np.ndarray:
        return labels != -1 if self.classified else ~np.isnan(labels).any(1)

    def chances(self, scores: np.ndarray) -> np.ndarray:
        """Probabilities, or the values themselves."""
        return softmax(scores, 1) if self.classified else expit(scores) if self.task == "multilabel" else scores

    def losses(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if self.classified:
            return np.where(labels < 0, 20, -log_softmax(scores, 1)[np.arange(len(labels)), np.maximum(labels, 0)])
        each = np.logaddexp(0, scores) - scores * labels if self.task == "multilabel" else (scores - labels) ** 2 / 2
        return each.sum(1)

    def as_scores(self, chances: Any) -> np.ndarray:
        chances = np.asarray(chances, float).reshape(len(chances), -1)
        if self.task == "regression":
            return chances
        chances = np.clip(chances, 1e-6, 1 - 1e-6)
        return np.log(chances) if self.classified else np.log(chances / (1 - chances))


def _two_classes(names: dict[str, str], positive: str | None, name: str) -> Target:
    key = level_key(positive) if positive else next((key for key in names if key in YES), None)
    if positive and key not in names:
        key = next((other for other in names if other in YES and key in YES), None)
        if key is None:
            raise PhenoweaveError(
                f"predict.positive: no training row's {name} is '{positive}'. {suggest(positive, names.values())}"
            )
    if key is None or (not positive and not set(names) & set(NO)):
        raise PhenoweaveError(
            f"The {name} has the classes {listed(sorted(names.values()))}. Name one as `predict.positive`."
        )
    others = [text for other, text in sorted(names.items()) if other != key]
    return Target("binary", [others[0] if len(others) == 1 else f"not {names[key]}", names[key]], name, len(others) > 1)


def infer_target(
    settings: spec.Predict, columns: list[pa.ChunkedArray], fitting: np.ndarray, separator: str | None = None
) -> Target:
    """From the labels of the `fitting` rows."""
    label = settings.label
    name = f"label '{', '.join(label.column) or label.outcome or label.group or 'primary diagnosis'}'"
    if len(columns) > 1:
        return Target("multilabel", list(label.column), name)
    texts, index = _distinct(columns[0])
    counts = Counter(
        {text: n for text, n in zip(texts, np.bincount(index[fitting], minlength=len(texts))) if text and n}
    )
    names, task = spellings(counts), settings.task
    if set(names) <= {*YES, *NO} and set(names) & set(YES) and set(names) & set(NO):
        names = {key: names[key] for key in (min(set(names) & set(side), key=side.index) for side in (NO, YES))}
    if len(names) < 2:
        found = f"only one class ({listed(names.values())})" if names else "no value"
        by_chance = len(index) < _SMALL_COHORT and len(set(texts) - {""}) > 1
        raise (TooLittleData if by_chance else PhenoweaveError)(
            f"The {name} has {found} among the training and validation rows. Check the label and the split."
        )
    if task is None and label.outcome == "length_of_stay" and not label.over:
        task = "regression"
    if task is None and label.column and len(names) > 2 and not settings.positive:
        numbers = read_numbers(list(counts), Spelling(separator=separator), name).values()
        numeric = [number for number in numbers if number is not None]
        if len(numeric) >= 0.95 * len(numbers) and (
            len(names) > _MOST_NUMBERED_CLASSES or any(n % 1 for n in numeric if np.isfinite(n))
        ):
            task = "regression"
    if task == "regression":
        return Target(task, [], name, separator=separator)
    if task == "multilabel":
        names = spellings(piece for text in counts.elements() for piece in _listed_in(text))
    elif task == "binary" and len(names) > 2 and not settings.positive:
        raise PhenoweaveError(f"The {name} has {len(names)} classes. Name one as `predict.positive`, or remove `task`.")
    elif task != "multiclass" and (len(names) == 2 or settings.positive):
        return _two_classes(names, settings.positive, name)
    if len(names) > MOST_CLASSES or len(names) > max(10, counts.total() / 2):
        raise PhenoweaveError(
            f"The {name} has {len(names):,} classes, too many to learn. Group them, or set `task: regression`."
        )
    return Target(task or "multiclass", sorted(names.values()), name)


def check_learnable(target: Target, labels: np.ndarray, subjects: np.ndarray) -> None:
    given = target.given(labels)
    if len(np.unique(subjects[given])) < _FEWEST_SUBJECTS:
        raise TooLittleData(
            f"Fewer than {_FEWEST_SUBJECTS} training and validation subjects have the {target.name}. More are needed."
        )
    if target.classified and sum(len(np.unique(subjects[labels == c])) >= 2 for c in np.unique(labels[given])) < 2:
        raise TooLittleData(
            f"Only one class of the {target.name} has more than one training or validation subject. More are needed."
        )
