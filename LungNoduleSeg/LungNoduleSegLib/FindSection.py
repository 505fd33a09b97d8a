"""Search the lungs, then step through the candidates."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import partial

import slicer
from slicer.i18n import tr as _

from LungNoduleSegLib import Wording
from LungNoduleSegLib.Logic import Candidate
from LungNoduleSegLib.NodulesSection import NodulesSection
from LungNoduleSegLib.ScanSection import ScanSection
from lungseg.errors import Cancelled, InputError, NoLesionError
from lungseg.mrml.meshes import outline_mesh, ring_mesh
from lungseg.mrml.section import Section
from lungseg.mrml.sources import slice_number
from lungseg.mrml.tables import RowTable
from lungseg.mrml.waiting import waiting_for
from lungseg.nodules.detection.result import DEFAULT_SENSITIVITY, NOTHING_FOUND, WEAK_SENSITIVITY
from lungseg.progress import Progress
from lungseg.study.parts import SEARCH

NARROWEST_VIEW_MM = 110.0  # enough to follow a vessel
RING_RGB, RING_OPACITY, OUTLINE_RGB = (1.0, 0.45, 0.1), 0.25, (1.0, 0.9, 0.2)
TURN_PAUSE_MS = 500  # so that a double click cannot reach the button that takes the place of Accept
ALL_REVIEWED = _("All candidates are reviewed. The search misses some nodules, so read the scan as well.")


class FindSection(Section):
    title = _("Find nodules")
    tab = _("Find")
    uiFile = "UI/LungNoduleSegFind.ui"
    parameters = {"Sensitivity": "sensitivitySlider"}

    def setup(self) -> None:
        self.scan, self.nodules = self.panel.section(ScanSection), self.panel.section(NodulesSection)
        self._table = RowTable(self.ui.candidateTable, self._pick)
        self.nodules.whenSelected.append(self.leaveCandidate)
        self._ring = self.pointer(_("Current candidate"), RING_RGB, RING_OPACITY)
        self._outline = self.pointer(_("Outline of the candidate"), OUTLINE_RGB, 1.0)
        self._rank: int | None = None
        self.ui.sensitivitySlider.value = DEFAULT_SENSITIVITY
        self.ui.findButton.connect("clicked()", lambda: self.run(self._find))
        self.ui.acceptButton.connect("clicked()", lambda: self.run(self._accept))
        self.ui.rejectButton.connect("clicked()", lambda: self.attempt(self._reject))

    @property
    def sensitivity(self) -> float:
        return self.ui.sensitivitySlider.value

    @property
    def candidates(self) -> list[Candidate]:
        """Of several that lie in one nodule, only the best."""
        found = self.logic.candidates(self.volume, self.sensitivity) if self.scan.study else []
        best = {each.nodule.key: each for each in reversed(found) if each.nodule}
        return [each for each in found if each.nodule is None or best[each.nodule.key] is each]

    def scanChanged(self) -> None:
        self._startAfresh()

    def _startAfresh(self) -> None:
        """Select no candidate, and give the warnings of the CT's search."""
        self._rank = None
        if study := self.scan.study:
            self.status.say("", search.warnings if (search := study.record.state.search) else ())

    def refresh(self) -> None:
        self.enable(self.ui.findButton, self.scan.obstacle)
        self.ui.reviewBox.enabled = not self.panel.busy
        if self.panel.busy:
            return
        study = self.scan.study
        search, candidates = study and study.record.state.search, self.candidates
        isSearched = search is not None
        self.ui.findButton.text = _("Search again") if isSearched else _("Find nodules")
        self.ui.reviewBox.visible = isSearched
        self._table.show({each.rank: _row(each, self.volume) for each in candidates}, self._rank)
        current = self._current(candidates)
        self.ui.summaryLabel.text = " ".join([_summary(candidates, current), *self._beyondTheList(candidates)])
        for button in (self.ui.acceptButton, self.ui.rejectButton):
            button.visible = bool(candidates)
            self.enable(button, "" if current else _("Select a candidate first."))
        if current is None or current.nodule:
            self._ring.hide()
        if current is None or current.nodule or not self.scan.showsOutlines:
            self._outline.hide()

    def startOn(self, volume: object) -> None:
        if self.scan.study is not None:
            self.open()
            self.run(self._find)

    def exit(self) -> None:
        self.leaveCandidate()

    def leaveCandidate(self) -> None:
        """So that a stray key cannot decide on a candidate that the user is no longer looking at."""
        self._rank = None
        self._ring.hide()
        self.refresh()

    def _beyondTheList(self, candidates: list[Candidate]) -> Iterator[str]:
        if (scene := self.scan.study) is None or scene.record.state.search is None:
            return
        listed = {each.rank for each in candidates}
        weak = self.logic.candidates(scene.volume, WEAK_SENSITIVITY)
        if count := sum(each.isOpen and each.rank not in listed for each in weak):
            text = _("Weak candidates: {count}. To list them, raise the sensitivity to {value}.")
            yield text.format(count=count, value=WEAK_SENSITIVITY)
        if SEARCH.is_stale(scene.current().state):
            yield _("The lungs have changed since this search. Search again.")

    def _current(self, candidates: list[Candidate]) -> Candidate | None:
        return next((each for each in candidates if each.rank == self._rank), None)

    def _find(self, progress: Progress) -> None:
        self.scan.show()
        self.logic.findCandidates(self.volume, progress)
        self._startAfresh()
        self._goToNext()

    def _accept(self, progress: Progress) -> None:
        try:
            nodule = self.logic.acceptCandidate(self.volume, self._rank, self.scan.method, progress)
        except NoLesionError as error:
            advice = _("Nothing was outlined. Add it by a click of your own, or reject it.")
            self.status.fail(advice, [str(error)])
            return
        self.nodules.select(nodule.key)
        self._goToNext()

    def _reject(self) -> None:
        current = self._current(self.candidates)
        if current is not None and (current.nodule is None or self.nodules.delete(current.nodule)):
            self.logic.rejectCandidate(self.volume, current.rank)
            self.status.say("")
            self._goToNext()

    def _goToNext(self) -> None:
        """Go to the next undecided candidate, and from the end round to those that were skipped."""
        ranks, hadCandidate = [each.rank for each in self.candidates if each.isOpen], self._rank is not None
        self._goTo(next((rank for rank in ranks if rank > (self._rank or 0)), min(ranks, default=None)))
        if self.candidates and not ranks and hadCandidate:
            self.later(self._turnToNodules, TURN_PAUSE_MS)

    def _turnToNodules(self) -> None:
        if self._rank is None and self.isOpen:
            self.nodules.open()
            if nodule := self.nodules.selected:  # or its figures would stand beside a rejected candidate
                self.nodules.bringIntoView(nodule)
            self.nodules.status.say(ALL_REVIEWED)

    def _pick(self, rank: int) -> None:
        if rank != self._rank:
            self.status.say("")  # It may be about the last candidate.
        self._goTo(rank)

    def _goTo(self, rank: int | None) -> None:
        self._rank = rank
        if current := self._current(self.candidates):
            self._ring.show(self.volume, ring_mesh(current.pointLps, current.diameterMm))
            self._outline.hide()
            self.later(self._preview, 0)
            self.scan.goTo(current.pointLps, current.diameterMm, NARROWEST_VIEW_MM)
        self.panel.refresh()

    def _preview(self) -> None:
        """Show the outline that Accept would give, and the lungs around it in the 3D view."""
        if self.panel.busy or self.status.runningAside:
            self.later(self._preview)
        elif self.scan.study and self._current(self.candidates):
            self.runAside(self._drawPreview)

    def _drawPreview(self, progress: Progress) -> None:
        scene, rank, current = self.scan.study, self._rank, self._current(self.candidates)
        assert scene and current and rank

        def whileWanted(fraction: float, step: str) -> None:
            progress(fraction, step)
            if self._rank != rank or self.volume is not scene.volume:
                raise Cancelled

        if current.nodule is None and self.scan.showsOutlines:
            outline = partial(copy(scene.current()).preview_candidate, rank, self.scan.method)
            with suppress(InputError):  # Accept will say why there is no outline.
                mask = waiting_for(outline, whileWanted, _("Outlining the candidate")).mask
                self._outline.show(scene.volume, outline_mesh(mask))
        self.scan.showLungsIn3d()


def _row(candidate: Candidate, volume: slicer.vtkMRMLVolumeNode) -> dict[str, str]:
    if candidate.nodule:
        decision = f"✓ {candidate.nodule.name}"
    else:
        decision = "✗ " + _("Rejected") if candidate.isRejected else _("To review")
    return {
        _("Candidate"): f"{candidate.rank}.  {decision}",
        _("Side"): Wording.SHORT_SIDES[candidate.side],
        _("Slice"): str(slice_number(volume, candidate.pointLps)),
        _("Rough size"): f"{candidate.diameterMm:.0f} mm",
        _("Score"): f"{candidate.score:.2f}",
    }


def _summary(candidates: list[Candidate], current: Candidate | None) -> str:
    if not candidates:
        return NOTHING_FOUND
    if left := sum(each.isOpen for each in candidates):
        count = _("{left} of {count} left to review.").format(left=left, count=len(candidates))
        return count if current else count + " " + _("Select one to go on.")
    return ALL_REVIEWED
