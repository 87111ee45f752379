"""What a network is given at each step."""

from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from phenoweave.models.nn.cells import Cells


class Part(NamedTuple):
    """Some rows of one matrix."""

    shown: Cells
    """After masking."""
    cells: Cells
    missing: Cells | None = None
    present: Tensor | None = None
    """A column of ones and zeros: whether each row has this view."""

    def cut(self, rows: slice) -> "Part":
        shown = self.shown[rows]
        missing, present = (None if part is None else part[rows] for part in (self.missing, self.present))
        return Part(shown, shown if self.cells is self.shown else self.cells[rows], missing, present)  # type: ignore[arg-type]


@dataclass
class Batch:
    """Pooled networks read `shown`, `hidden` and `numbers`; mirrored ones read `parts`."""

    rows: Tensor
    """This process's rows."""
    everyone: Tensor
    """The rows of all processes."""
    shown: Cells | None = None
    hidden: Cells | None = None
    numbers: Tensor | None = None
    parts: list[Part] = field(default_factory=list)
