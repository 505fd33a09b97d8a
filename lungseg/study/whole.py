"""The steps of a whole study, in their order."""

from typing import TYPE_CHECKING

from lungseg.errors import InputError
from lungseg.progress import Progress, span

if TYPE_CHECKING:
    from lungseg.study.study import Study


def complete(study: "Study", sensitivity: float, search: bool, progress: Progress | None) -> tuple[str, ...]:
    """Take each step that the study has not taken yet. Density comes last, because it leaves the lesions out."""
    study.ensure_lungs(span(progress, 0.0, 0.3))
    if search:
        study.outline_candidates(sensitivity, span(progress, 0.3, 0.75))
    warnings: tuple[str, ...] = ()
    try:
        study.ensure_lobes(span(progress, 0.75, 0.95))
    except InputError as error:
        warnings = (str(error),)
    span(progress)(0.95, "Measuring density")
    study.measure_density()
    return warnings
