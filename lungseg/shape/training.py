"""What training on CT and on radiographs share: its settings, its record and its result. Quick to import."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Generic, TypeVar

from lungseg import __version__
from lungseg.errors import InputError

METHODS = ("rpca", "pca")

Model = TypeVar("Model")


@dataclass(frozen=True)
class TrainingSettings:
    method: str = "rpca"
    weight: float | None = None
    """Robust PCA's lambda; None chooses it from the size of the data."""
    modes: int = 60

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"Unknown training method {self.method!r}. Choose {' or '.join(METHODS)}.")
        if self.modes < 1:
            raise InputError("The number of modes must be at least 1.")
        if self.weight is not None and not 0 < self.weight < math.inf:
            raise InputError("Lambda must be a number above 0. Leave it out to have it chosen.")


@dataclass(frozen=True)
class TrainingResult(Generic[Model]):
    model: Model
    case_names: tuple[str, ...]
    """The cases that were used, in the order of the model's sparse errors."""
    case_errors: tuple[float, ...]
    """The RMS sparse error of each: in mm for CT, and in percent of the chest's width for radiographs."""
    warnings: tuple[str, ...]

    def ranking(self) -> list[tuple[str, float]]:
        """Return each case with its sparse error, the most atypical first."""
        return sorted(zip(self.case_names, self.case_errors, strict=True), key=lambda case: -case[1])


def training_record(
    command: str, settings: TrainingSettings, names: Sequence[str], notes: Sequence[str], *, keep_names: bool
) -> dict[str, Any]:
    """Return the provenance of a user's model. Case names, which may name patients, are stored only if asked."""
    return {
        "cases": list(names) if keep_names else [f"case {number}" for number in range(1, len(names) + 1)],
        "command": command,
        "settings": asdict(settings),
        "version": __version__,
        "licences": "Those of the training cases; what was kept of the shipped model has that model's.",
        "notes": list(notes),
    }
