"""The steps of a whole study, in their order."""

from typing import TYPE_CHECKING

from lungseg.progress import Progress, span

if TYPE_CHECKING:
    from lungseg.study.study import Study


def complete(study: "Study", sensitivity: float, search: bool, progress: Progress | None) -> None:
    """Take each step that the study has not taken yet."""
    study.ensure_lungs(span(progress, 0.0, 0.35))
    if search:
        study.outline_candidates(sensitivity, span(progress, 0.35))
