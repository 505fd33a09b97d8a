"""The steps of a study that plan a treatment: an operation, or radiotherapy."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from lungseg.airways.path import AirwayPath
from lungseg.errors import InputError
from lungseg.guidelines.resection import SurgicalPlan
from lungseg.imaging.grid import Grid
from lungseg.planning.bronchial_tree import CENTRAL_WITHIN_MM, TREE
from lungseg.planning.margins import Margins
from lungseg.planning.phases import PhaseSource, phases_of
from lungseg.planning.result import Structures, Targets
from lungseg.progress import Progress, span
from lungseg.study.base import StudyBase
from lungseg.study.breathing import follow
from lungseg.study.parts import AIRWAYS, ANATOMY, CENTRALITY, DENSITY, LOBES, RISK_ORGANS, SURGERY, TARGETS, VESSELS
from lungseg.study.parts.organs import path_of
from lungseg.study.parts.targets import gross_masks
from lungseg.study.tumours import tumours_of


class PlanningSteps(StudyBase):
    def path_to(self, number: int, progress: Progress | None = None) -> AirwayPath:
        """Return the way through the airways to a lesion, which ends in the lesion's own lobe."""
        self.state.lesion(number)  # An unknown number is refused before the long work.
        airways = self.ensure(AIRWAYS, span(progress, 0.0, 0.7))
        self.locate_lesions(span(progress, 0.7))
        return path_of(airways, self.state.lesion(number))

    def enter_lung_function(self, **tests: float | None) -> None:
        """Set ``fev1_litres``, ``fev1_percent`` or ``dlco_percent``; None takes one back."""
        self.state = replace(self.state, lung_function=replace(self.state.lung_function, **tests))

    def plan_surgery(self, progress: Progress | None = None) -> SurgicalPlan:
        """Return each tumour's margins and what each resection leaves, and find all that the surgeon's sheet shows."""
        self.ensure(LOBES, span(progress, 0.0, 0.3))
        self._attempt_all(span(progress, 0.3, 0.75), DENSITY, AIRWAYS, VESSELS)
        return self.ensure(SURGERY, span(progress, 0.75))

    def plan(self, progress: Progress | None = None) -> None:
        """Compute what a structure set holds: the organs at risk, and the targets that were asked for."""
        self.ensure_targets(span(progress, 0.0, 0.3))
        self.attempt(ANATOMY, span(progress, 0.3, 0.5))
        if self.state.anatomy:
            self._attempt_all(span(progress, 0.5), AIRWAYS, RISK_ORGANS, CENTRALITY)
            self.ensure_targets()  # They rest on the anatomy, which may be new.

    @property
    def risk_organs(self) -> Structures:
        """The chest wall of each side and the proximal bronchial tree, found now if there are none."""
        self.ensure(ANATOMY)
        self.attempt(AIRWAYS)
        return self.ensure(RISK_ORGANS)

    def is_central(self, number: int) -> bool | None:
        """Tell whether a tumour lies within 20 mm of the proximal bronchial tree. None without that, or for no GTV."""
        key = self.state.lesion(number).key
        distance_mm = self.ensure(CENTRALITY).get(key) if TREE in self.risk_organs.masks else None
        return None if distance_mm is None else distance_mm <= CENTRAL_WITHIN_MM

    @property
    def targets(self) -> Targets:
        """The ITV, CTV and PTV that the phases and the margins ask for, and the tumours' motion."""
        self.ensure_targets()
        return self.state.targets or Targets(Grid.of(self.image), {})

    def ensure_targets(self, progress: Progress | None = None) -> None:
        """Bring the targets up to date, or say why the margins and phases give none."""
        if self.state.margins.ctv_mm and tumours_of(self.state):
            with suppress(InputError):  # A tight crop has no lungs, and its CTV gets a warning.
                self.attempt(ANATOMY, span(progress, 0.0, 0.7))
        self.refresh(TARGETS, progress=span(progress, 0.7))
        if not TARGETS.is_complete(self.state):
            self.state = TARGETS.computed(self.snapshot, span(progress, 0.7))

    def set_margins(self, ctv_mm: float | None = None, ptv_mm: float | None = None) -> None:
        """Ask for a CTV and a PTV with these margins, and compute nothing yet. None leaves that target out."""
        self.state = TARGETS.asked(replace(self.state, margins=Margins(ctv_mm, ptv_mm)))

    def follow_breathing(
        self, phases: PhaseSource | Iterable[PhaseSource], *, insist: bool = False, progress: Progress | None = None
    ) -> None:
        """Carry the GTV through the phases of a 4D CT, in place of any earlier ones. ``targets`` then has the ITV.

        A phase is an image or a path, and may hold them all. ``insist`` accepts one that looks like another patient's.
        """
        tumours = {name: mask for (_, name), mask in gross_masks(self.state, Grid.of(self.image)).items()}
        listed, start = phases_of(phases), 0.0 if self.state.lungs else 0.2
        lungs = self._lungs_if_any(span(progress, 0.0, start))
        breathing = follow(self.image, self.header, lungs, tumours, listed, insist, span(progress, start))
        self.state = TARGETS.asked(replace(self.state, breathing=breathing))

    def remove_phases(self) -> None:
        self.state = replace(self.state, breathing=None)
