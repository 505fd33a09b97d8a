"""The choices of ``segment_xray`` and of training. Nothing here is slow to import."""

from collections.abc import Collection
from dataclasses import dataclass

from lungseg.errors import InputError
from lungseg.shape.training import TrainingSettings

GROUPS = ("normal", "raised diaphragm", "enlarged heart")
"""The paper's names for the shapes that have a model of their own."""
OTHER = "other"
"""What a result calls the paper's "normal" group, since a film of that shape may show any disease."""
PRIMARY_ROUTES = ("manual", "dice", "correlation")
ROUTES = ("none", *PRIMARY_ROUTES, *(f"svm-{route}" for route in PRIMARY_ROUTES))
STARTS = ("outline", "best", "apex", "inner-wall", "outer-wall", "inner-base", "outer-base")
SCORES = ("learned", "profiles")
POINTS = (21, 50, 95)  # These are the paper's three numbers of landmarks for a lung.
MOST_ITERATIONS = 500  # The search comes to rest long before.
_ITERATIONS = {"learned": 3, "profiles": 50}


@dataclass(frozen=True)
class XraySettings:
    grouping: str = "none"
    """The route by which a group's own model is chosen; "none" uses the model of all films."""
    group: str | None = None
    """The user's choice of group, which overrides the route."""
    start: str = "outline"
    """The search starts from the first fit's whole outline, or from the mean shape held at one place of it."""
    score: str = "learned"
    """What finds the border: perceptrons, or the paper's Mahalanobis distance of grey profiles."""
    iterations: int | None = None
    """None is 3 for the learned score and 50 for profiles."""
    hold_abnormal: bool = True
    """Whether landmarks that an opacity pushes inwards follow the shape model alone."""
    refine: bool = True
    """Whether the outline finally leaves the shape model for the border nearby."""

    def __post_init__(self) -> None:
        _check_choice("grouping", self.grouping, ROUTES)
        _check_choice("start", self.start, STARTS)
        _check_choice("score", self.score, SCORES)
        if self.group is not None:
            object.__setattr__(self, "group", chosen_group(self.group))
            _check_choice("group", self.group, GROUPS)
        if not 1 <= self.steps <= MOST_ITERATIONS:
            raise InputError(f"The number of iterations must be from 1 to {MOST_ITERATIONS}, not {self.iterations}.")

    @property
    def route(self) -> str:
        return "manual" if self.group else self.grouping

    @property
    def steps(self) -> int:
        return _ITERATIONS[self.score] if self.iterations is None else self.iterations


@dataclass(frozen=True)
class XrayTrainingSettings(TrainingSettings):
    points: int = 50
    """Landmarks on each lung."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("number of points", self.points, POINTS)


def reported_group(group: str) -> str:
    """Return the name that a result gives a group."""
    return OTHER if group == GROUPS[0] else group


def chosen_group(group: str) -> str:
    """Return the one of ``GROUPS`` that a result's name stands for."""
    return GROUPS[0] if group == OTHER else group


def _check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InputError(f"The {name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
