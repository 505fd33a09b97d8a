"""``Study``: the one model of a CT, with whatever has been found in it or entered about it."""

from dataclasses import replace

from lungseg.nodules.detection.result import DEFAULT_SENSITIVITY
from lungseg.progress import Progress, span
from lungseg.study.decisions import decided
from lungseg.study.parts import (
    DENSITY,
    FOLLOW_UP,
    LOBES,
    SURROUNDINGS,
    settled,
)
from lungseg.study.planning_steps import PlanningSteps
from lungseg.study.registration import Registration, register
from lungseg.study.same_patient import check_headers, checked_visit
from lungseg.study.staging_steps import StagingSteps


class Study(StagingSteps, PlanningSteps):
    """One CT, and whatever has been found in it or entered about it.

    A result is computed when it is first read, and again when it is read after something that it rests on has changed.
    A step that fails or is cancelled changes no lesion. Lesions are named by their ``number``, and candidates by their
    rank from 1.

    Parameters
    ----------
    image
        A 3D CT in Hounsfield units. It is not copied, so leave it unchanged while the study is in use.
    """

    def complete(
        self, sensitivity: float = DEFAULT_SENSITIVITY, *, search: bool = True, progress: Progress | None = None
    ) -> tuple[str, ...]:
        """Compute the lungs, lesions, lobes and density that the study lacks, and return why any is left out.

        Candidates down to ``sensitivity`` are outlined as unreviewed lesions, unless ``search`` is False. A staging
        also gets what ``propose_stage`` adds.
        """
        is_staged = self.state.known_patient.setting == "staging" or SURROUNDINGS.name in self.state.bases
        whole, progress = progress, span(progress, 0.0, 0.75 if is_staged else 1.0)
        self.ensure_lungs(span(progress, 0.0, 0.3))
        if search:
            self.outline_candidates(sensitivity, span(progress, 0.3, 0.75))
        self.attempt(LOBES, span(progress, 0.75, 0.95))
        self.attempt(DENSITY, span(progress, 0.95))
        if is_staged:
            self.propose_stage(span(whole, 0.75))
        return tuple(self.state.problems.values())

    def compare_with(
        self,
        earlier: "Study",
        days: float | None = None,
        *,
        insist: bool = False,
        registration: Registration | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Do as ``lungseg.compare`` does, in this study. Until it is saved, it holds on to the earlier scan."""
        check_headers(earlier.header, self.header, days, insist)
        if registration is None:
            first, second = (
                earlier._lungs_if_any(span(progress, 0.0, 0.18)),
                self._lungs_if_any(span(progress, 0.18, 0.36)),
            )
            report = span(progress, 0.36, 0.6)
            registration = register(earlier.image, self.image, earlier_lungs=first, later_lungs=second, progress=report)
        visit = checked_visit((earlier.image, self.image), (earlier.header, self.header), registration, days, insist)
        earlier.refresh(FOLLOW_UP)
        count, state = len(self.state.lesions), FOLLOW_UP.detached(self.state)
        state = settled(FOLLOW_UP.attached(state, earlier.snapshot, registration, visit))
        self.state = FOLLOW_UP.computed(self.snapshot.with_state(state), span(progress, 0.6, 0.95))
        if len(self.state.lesions) > count:
            self.locate_lesions()
        span(progress)(1.0, "Done")

    def match_lesions(self, earlier_number: int, later_number: int, is_same: bool = True) -> None:
        """Say that a lesion of the earlier scan and one of this scan are, or are not, the same."""
        self.state = decided(self.state, (earlier_number, later_number), is_same)

    def remove_comparison(self) -> None:
        """Take the comparison back, with all that it filled in. The outlines stay."""
        self.state = replace(FOLLOW_UP.detached(self.state), matches=())
