"""What every step of a study rests on: its state, its parts, its file, and the lungs with their lobes."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import SimpleITK as sitk

from lungseg.airways.result import AirwayResult
from lungseg.airways.vessels import VesselResult
from lungseg.anatomy.result import AnatomyResult
from lungseg.ct.density.result import DensityResult
from lungseg.ct.density.thresholds import DensityThresholds
from lungseg.ct.from_labels import LungsChoice, as_lungs
from lungseg.ct.lobes.prompt import FissurePoints, LobePrompt
from lungseg.ct.lobes.result import LobeResult
from lungseg.ct.model import ModelChoice
from lungseg.ct.result import LungResult, Points
from lungseg.ct.settings import LungSettings
from lungseg.errors import InputError
from lungseg.imaging.hounsfield import stored_offset
from lungseg.imaging.mask_geometry import cropped
from lungseg.imaging.visit import header_of
from lungseg.memo import Memo
from lungseg.progress import Progress, span
from lungseg.study.archive import read_study, write_study
from lungseg.study.part import OrganPart, Part
from lungseg.study.parts import (
    AIRWAYS,
    ANATOMY,
    DENSITY,
    LOBES,
    LUNGS,
    ORGANS,
    PARTS,
    VESSELS,
    settled,
)
from lungseg.study.parts.lungs import same_pieces
from lungseg.study.state import OwnSegment, Snapshot, StudyState
from lungseg.study.undo import undone


class StudyBase:
    """See ``Study``, which adds the steps of each job."""

    def __init__(self, image: sitk.Image) -> None:
        stored_offset(image)
        self.image, self._state, self._memo = image, StudyState(), Memo()
        self.header = header_of(image)
        """For ``compare``: the DICOM date and hashes of the identity. It is never saved."""
        self._saved_work: set[str] = set()

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        study = cls(snapshot.image)
        study.state, study._memo = snapshot.state, snapshot.memo
        return study

    @classmethod
    def open(cls, path: str | os.PathLike[str], image: sitk.Image) -> Self:
        """Return the study that ``save`` wrote. ``image`` must be its CT, in any format and axis order."""
        study = cls(image)
        study.state = read_study(Path(path), image, study._saved_work)
        return study

    def save(self, path: str | os.PathLike[str]) -> Path | None:
        """Write a ``*.study.zip`` file, which holds neither the scan's voxels nor the patient's identity.

        A file of that name which holds somebody else's work is kept under another name, which is returned.
        """
        self.refresh()
        return write_study(self.snapshot, Path(path), self._saved_work)

    # The parts

    @property
    def state(self) -> StudyState:
        """All of it, frozen. Assign an earlier one to undo."""
        return self._state

    @state.setter
    def state(self, state: StudyState) -> None:
        self._state = settled(state)

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.image, self._state, self._memo)

    def refresh(self, *parts: Part, progress: Progress | None = None) -> None:
        """Compute again those of these parts, or of all, that were asked for and have gone stale."""
        for part in parts or PARTS:
            self.state = part.refreshed(self.snapshot, progress)

    def ensure(self, part: Part, progress: Progress | None = None) -> Any:
        """Return the result of a part that needs the lungs, after computing it if there is none."""
        start = 0.0 if self.state.lungs or part is LUNGS else 0.5
        if part is not LUNGS:
            self.ensure(LUNGS, span(progress, 0.0, start))
        self.refresh(*part.needs or [part])
        if part.result(self.state) is None:
            self.state = part.computed(self.snapshot, span(progress, start))
        return part.result(self.state)

    def attempt(self, part: Part, progress: Progress | None = None) -> None:
        """Do as ``ensure`` does, but note in ``state.problems`` if the scan can have no such result."""
        self.ensure(LUNGS, span(progress, 0.0, 0.0))
        self.refresh(part, progress=progress)
        if part.result(self.state) is None and part.name not in self.state.problems:
            self.state = part.attempted(self.snapshot, progress)

    def _attempt_all(self, progress: Progress | None, *parts: Part) -> None:
        """Attempt each of these parts, after the lungs. All take an equal share of the progress."""
        for done, part in enumerate(steps := (LUNGS, *parts)):
            step = self.ensure if part is LUNGS else self.attempt
            step(part, span(progress, done / len(steps), (done + 1) / len(steps)))

    def undo(self, before: StudyState, after: StudyState) -> None:
        """Take back the change from one state to another, and keep what has been changed since."""
        self.state = undone(self.snapshot, before, after)

    def take(self, part: OrganPart, other: StudyState) -> None:
        """Take over an organ that was computed on a copy of this study, unless it has gone stale since."""
        self.state = part.taken(self.state, other)

    def edit_segment(self, key: str, mask: sitk.Image) -> None:
        """Give an organ, such as "right_lung", these voxels. What that adds and removes outlasts each new result."""
        self.refresh()
        parts = {each: part for part in ORGANS if part.result(self.state) for each in part.labels}
        if key not in parts:
            raise InputError(f"This study has no segment '{key}' to edit. It has: {', '.join(parts) or 'none yet'}.")
        self.state = parts[key].painted(self.snapshot, key, mask)

    # Lungs, lobes, density, anatomy, airways and vessels

    @property
    def lungs(self) -> LungResult:
        """The current lungs, segmented now if there are none. Assign a result, ``read_labels``' or a label image."""
        return self.ensure_lungs()

    @lungs.setter
    def lungs(self, given: LungsChoice) -> None:
        self.state = LUNGS.adopted(self.snapshot, as_lungs(self.image, given), {})

    def ensure_lungs(self, progress: Progress | None = None) -> LungResult:
        return self.ensure(LUNGS, progress)

    def _lungs_if_any(self, progress: Progress | None) -> LungResult | None:
        """Do as ``ensure_lungs`` does, but return None for a crop that is too tight to segment."""
        with suppress(InputError):
            return self.ensure_lungs(progress)
        return None

    def segment_lungs(
        self, model: ModelChoice = None, *, settings: LungSettings | None = None, progress: Progress | None = None
    ) -> LungResult:
        """Segment the lungs anew, as ``lungseg.segment_lungs`` does, and make them the current ones."""
        self.lungs = LUNGS.fit(self.snapshot, model, settings, progress)
        return self.lungs

    def refit_lungs(
        self,
        model: ModelChoice,
        settings: LungSettings | None,
        points: Sequence[Points] = ((), ()),
        progress: Progress | None = None,
    ) -> LungResult:
        """Segment the lungs anew with these lung and not-lung points. Dropped pieces and painting stay in force."""
        state, old = self.state, self.state.lungs
        if any(not each.is_known for each in LUNGS.edits(state).values()):
            with suppress(InputError):  # With another model, their voxels cannot be told.
                state = LUNGS.refitted(self.snapshot, model, span(progress, 0.0, 0.0))
        fit = LUNGS.fit(self.snapshot, model, settings, progress)
        fitted, dropped = self.snapshot.with_state(replace(state, lungs=fit)), old.dropped_pieces if old else ()
        if fit.corrector is not None and (any(points) or dropped):
            self.state = LUNGS.corrected(fitted, points[0], points[1], same_pieces(dropped, fit))
        else:
            self.state = LUNGS.with_result(fitted, fit)
        return self.lungs

    def correct_lungs(
        self,
        lung_points: Points = (),
        not_lung_points: Points = (),
        dropped: Sequence[int] = (),
        *,
        model: ModelChoice = None,
        progress: Progress | None = None,
    ) -> LungResult:
        """Make the lungs honour all these LPS points, without the pieces numbered in ``dropped``.

        A reopened study needs ``model`` again, if it was your own.
        """
        old = self.lungs
        fitted = self.snapshot.with_state(LUNGS.refitted(self.snapshot, model, progress))
        if fitted.state.lungs is not old and fitted.state.lungs is not None:
            pieces = {each.number: each for each in old.pieces if not each.is_added}
            unknown = [number for number in dropped if number not in pieces]
            dropped = [*same_pieces((pieces[n] for n in dropped if n in pieces), fitted.state.lungs), *unknown]
        self.state = LUNGS.corrected(fitted, lung_points, not_lung_points, dropped)
        return self.lungs

    @property
    def anatomy(self) -> AnatomyResult:
        """The structures around the current lungs, found now if there are none."""
        return self.ensure(ANATOMY)

    @property
    def airways(self) -> AirwayResult:
        """The airway tree of the current lungs, found now if there is none."""
        return self.ensure(AIRWAYS)

    @property
    def vessels(self) -> VesselResult:
        """The vessels in the current lungs, found now if there are none."""
        return self.ensure(VESSELS)

    @property
    def lobes(self) -> LobeResult:
        """The lobes of the current lungs, found now if there are none."""
        return self.ensure(LOBES)

    def segment_lobes(
        self,
        points: FissurePoints | None = None,
        missing: Iterable[str] | None = None,
        *,
        progress: Progress | None = None,
    ) -> LobeResult:
        """Find the lobes anew, as ``lungseg.segment_lobes`` does. None keeps the points or missing lobes of before."""
        prompt, start = self._lobe_prompt(points, missing), 0.0 if self.state.lungs else 0.5
        self.ensure_lungs(span(progress, 0.0, start))
        asked = self.snapshot.with_state(replace(self.state, lobe_prompt=prompt))
        self.state = LOBES.computed(asked, span(progress, start))
        return self.lobes

    def choose(
        self,
        *,
        fissure_points: FissurePoints | None = None,
        missing_lobes: Iterable[str] | None = None,
        thresholds: DensityThresholds | None = None,
        keep_masses: bool | None = None,
    ) -> None:
        """Keep these choices for the lobes and the density, and compute nothing yet. None keeps a choice as it is."""
        self.state = replace(
            self.state,
            lobe_prompt=self._lobe_prompt(fissure_points, missing_lobes),
            thresholds=thresholds or self.state.thresholds,
            keep_masses=self.state.keep_masses if keep_masses is None else keep_masses,
        )

    def locate_lesions(self, progress: Progress | None = None) -> None:
        """Find the lobes if a lesion lacks its own. In a crop or a small animal the lesions stay without."""
        if any(e.measurements.lobe is None and e.measurements.human_sized for e in self.state.outlined):
            with suppress(InputError):
                self.ensure(LOBES, progress)

    @property
    def density(self) -> DensityResult:
        """The density of the lungs and of any lobes found so far, without the accepted lesions."""
        return self.ensure(DENSITY)

    def measure_density(
        self, thresholds: DensityThresholds | None = None, *, keep_masses: bool | None = None
    ) -> DensityResult:
        """Return ``density`` with these choices, which the study keeps. None keeps those of before."""
        self.choose(thresholds=thresholds, keep_masses=keep_masses)
        return self.density

    # Entries

    def enter_patient(self, **entries: Any) -> None:
        """Set fields of ``lungseg.guidelines.Patient``; None takes one back."""
        self.state = replace(self.state, patient=replace(self.state.patient, **entries))

    def enter_reading(self, **texts: str) -> None:
        """Set the name of the report's ``reader``, or their ``comment``."""
        self.state = replace(self.state, reading=replace(self.state.reading, **texts))

    def add_own_segment(self, mask: sitk.Image, name: str) -> None:
        """Keep a 0/1 mask of your own, on any grid, to export it with the rest. It replaces one of that name."""
        others = (each for each in self.state.own_segments if each.name != name)
        self.state = replace(self.state, own_segments=(*others, OwnSegment(name, cropped(mask))))

    def _lobe_prompt(self, points: FissurePoints | None, missing: Iterable[str] | None) -> LobePrompt:
        old = self.state.lobe_prompt
        return LobePrompt.of(old.points if points is None else points, old.missing if missing is None else missing)
