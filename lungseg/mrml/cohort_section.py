"""The sections that run ``lungseg batch`` on a folder of studies, and step through its results for a review."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import slicer
from slicer.i18n import tr as _

from lungseg.errors import Cancelled, InputError
from lungseg.imaging.grid import Grid
from lungseg.imaging.read import Scan
from lungseg.mrml import whole_study
from lungseg.mrml.child import Outcome
from lungseg.mrml.dialogs import confirm, open_in_browser, typed_path
from lungseg.mrml.own_segments import with_added_segments
from lungseg.mrml.parameters import set_choices, show_value
from lungseg.mrml.scene import Volume, present
from lungseg.mrml.section import Section
from lungseg.mrml.study import scene_study
from lungseg.mrml.waiting import waiting_for
from lungseg.progress import Progress, span
from lungseg.study.state import Snapshot
from lungseg.study.study import Study

if TYPE_CHECKING:
    from lungseg.cohort.review import CohortReview

CONTACT_SHEET = "index.html"
WHOLE_STUDY, DENSITY = "report", "density"  # the jobs that can be reviewed; the second is the first without a search


class CohortSection(Section):
    """Subclasses name their ``jobs``, and pass the panel's settings on with ``arguments``."""

    title = _("Whole cohort")
    tab, isStep = _("Cohort"), False
    isAboutScan = False
    uiFile = str(Path(__file__).parent / "UI" / "Cohort.ui")
    parameters = {
        "CohortJob": "jobBox",
        "CohortFolder": "inputPath",
        "CohortOutput": "outputPath",
        "CohortMasks": "masksCheck",
    }
    jobs: Mapping[str, str] = {}
    """The value of ``--job``, or ``DENSITY`` -> its label."""

    @property
    def folders(self) -> tuple[Path | None, Path | None]:
        """That of the studies and that of the results, as far as they are chosen."""
        return typed_path(self.ui.inputPath), typed_path(self.ui.outputPath)

    def arguments(self, job: str) -> list[str]:
        """Further command-line arguments for this job."""
        return []

    def obstacle(self, job: str) -> str:
        """Why the job cannot start, or ""."""
        studies, results = self.folders
        if studies is None:
            return _("Choose the folder that holds the studies.")
        return "" if results else _("Choose a folder for the results.")

    def setup(self) -> None:
        self._lastResults: Path | None = None  # outlives the scene, as the run does
        set_choices(self.ui.jobBox, self.jobs)
        self.ui.jobBox.visible = self.ui.jobBoxLabel.visible = len(self.jobs) > 1
        self.ui.runButton.connect("clicked()", self._start)
        self.ui.sheetButton.connect("clicked()", lambda: open_in_browser(sheet) if (sheet := self._sheet()) else None)

    def refresh(self) -> None:
        self.enable(self.ui.runButton, self.obstacle(self.ui.jobBox.currentData), hint=True)
        self.enable(self.ui.sheetButton, "" if self._sheet() else _("The results folder has no contact sheet yet."))

    def _sheet(self) -> Path | None:
        results = typed_path(self.ui.outputPath) or self._lastResults
        return results / CONTACT_SHEET if results and os.path.isfile(results / CONTACT_SHEET) else None

    def _start(self) -> None:
        job, (studies, self._lastResults) = self.ui.jobBox.currentData, self.folders
        options = ["--masks"] * self.ui.masksCheck.checked + ["--keep-names"] * self.ui.namesCheck.checked
        chosen = [WHOLE_STUDY, "--no-search"] if job == DENSITY else [job]
        command = ["batch", str(studies), "-o", str(self._lastResults), "--job", *chosen]
        self.runChild([*command, *options, *self.arguments(job)], self._finish)

    def _finish(self, outcome: Outcome) -> None:
        """The command explains its codes by options, which the panel does not have."""
        from lungseg.cohort.studies import CODED_NOTE  # not needed to open the panel

        if outcome.finished and CODED_NOTE in outcome.messages:
            coded = _("The studies have codes for names. If their paths name no patient, tick Keep file names.")
            self.status.say(
                " ".join(coded if each == CODED_NOTE else each for each in outcome.messages), outcome.warnings
            )


@dataclass(frozen=True)
class _Open:
    index: int
    scan: Scan
    volume: Volume
    stamp: object
    """The state of the user's work when the study was opened."""


class ReviewSection(Section):
    """During a review it stands above the tabs, so that Accept stays in one place."""

    title = _("Review a cohort")
    tab = _("Cohort")
    isAboutScan = False
    uiFile = str(Path(__file__).parent / "UI" / "Review.ui")
    advice = ""
    """What the user should do with each study."""
    workSection: type[Section]
    """The one that is opened for the review."""

    def check(self, study: Study) -> None:
        """Raise ``InputError`` if the panel cannot review this study."""

    def warnings(self, study: Study) -> Iterable[str]:
        """Return those of the study's warnings that the open sections do not give."""
        return study.lungs.warnings

    def present(self, volume: Volume) -> None:
        """Turn the other sections and the views to a study that has just been added to the scene."""
        raise NotImplementedError

    def beforeAccepting(self, volume: Volume) -> None:
        """Give the study whatever only the panel holds."""

    def setup(self) -> None:
        self.cohort = self.panel.section(CohortSection)
        self._review: CohortReview | None = None
        self._open: _Open | None = None
        self.ui.startButton.connect("clicked()", lambda: self.run(self._start))
        self.ui.acceptButton.connect("clicked()", lambda: self.run(self._accept))
        self.ui.skipButton.connect("clicked()", lambda: self.run(self._skip))
        self.ui.endButton.connect("clicked()", lambda: self.run(self._end))
        self.ui.studyBox.connect("currentIndexChanged(int)", lambda index: self.run(partial(self._goTo, index)))

    def refresh(self) -> None:
        if self._open and not present(self._open.volume):
            self._open = None
        obstacle = "" if all(self.cohort.folders) else _("Choose both folders above.")
        obstacle = _("Wait until the cohort has run.") if self.cohort.status.running else obstacle
        self.enable(self.ui.startButton, obstacle, hint=True)
        self.enable(self.ui.acceptButton, obstacle or ("" if self._open else _("Choose a study first.")))
        for button in (self.ui.skipButton, self.ui.endButton):
            self.enable(button)
        self.ui.startButton.visible = self._review is None
        self.ui.reviewBox.visible, self.ui.studyBox.enabled = self._review is not None, not self.panel.busy
        if self._review is not None and not self.panel.busy:
            self._showStudies(self._review)

    def _showStudies(self, review: "CohortReview") -> None:
        labels = {str(i): f"{i + 1}. {'✓ ' * e.outcome.is_accepted}{e.name}" for i, e in enumerate(review.entries)}
        set_choices(self.ui.studyBox, labels)
        show_value(self.ui.studyBox, str(self._open.index) if self._open else "")
        accepted = sum(each.outcome.is_accepted for each in review.entries)
        self.ui.countLabel.text = _("{accepted} of {total} accepted").format(accepted=accepted, total=len(labels))

    def _start(self, progress: Progress) -> None:
        from lungseg.cohort.review import CohortReview  # not needed to open the panel

        scans, results = self.cohort.folders
        assert scans and results
        review = CohortReview(scans, results, span(progress, 0.0, 0.5))
        self._show(review, 0, span(progress, 0.5))
        self._review = review
        self.panel.tabs.pin(self)
        self.panel.section(self.workSection).open()

    def _end(self, _progress: object) -> None:
        if self._mayLeave():
            self._close()
            self._review = None
            self.panel.tabs.pin(None)
            self.open()

    def _skip(self, progress: Progress) -> None:
        if (index := self._nextOpen()) is None:
            self.status.say(_("No other study is left to review."))
        else:
            self._goTo(index, progress)

    def _goTo(self, index: int, progress: Progress) -> None:
        if self._review and self._mayLeave():
            self._show(self._review, index, progress)

    def _accept(self, progress: Progress) -> None:
        review, opened = self._review, self._open
        assert review and opened
        scene = scene_study(opened.volume)
        if not Grid.of(scene.image()).matches(Grid.of(opened.scan.image)):
            raise InputError(
                _("The CT has been moved. Take it out of its transform, so that the outlines fit its file.")
            )
        whole_study.complete(scene, 0.0, search=False, progress=span(progress, 0.0, 0.2))
        self.beforeAccepting(opened.volume)
        study = Study.of(Snapshot(opened.scan.image, with_added_segments(scene.current(), opened.volume).state))
        accept = partial(review.accept, opened.index, opened.scan, study)
        warnings = waiting_for(accept, span(progress, 0.2, 0.6), _("Writing the study and the tables"), writes=True)
        index = self._nextOpen()
        self._close()
        if index is None:
            self.status.say(_("Every study is accepted, and the tables are up to date."), warnings)
            return
        try:
            self._show(review, index, span(progress, 0.6))
        except Cancelled:
            self.status.say(_("The study is accepted. Choose the next one from the list."), warnings)
        if warnings and self._open:
            self.status.say(self.advice, [*warnings, *self.warnings(scene_study(self._open.volume).current())])

    def _nextOpen(self) -> int | None:
        """Return the next study that is not accepted, and from the end go round to those that were skipped."""
        assert self._review
        now = self._open.index if self._open else -1
        left = [i for i, each in enumerate(self._review.entries) if not each.outcome.is_accepted and i != now]
        return next((index for index in left if index > now), min(left, default=None))

    def _mayLeave(self) -> bool:
        if self._open is None or whole_study.work_stamp(scene_study(self._open.volume)) == self._open.stamp:
            return True
        return confirm(_("Your changes to this study are not accepted, and will be lost. Leave it?"))

    def _close(self) -> None:
        if self._open is not None:
            whole_study.remove_study(self._open.volume)
        self._open = None

    def _show(self, review: "CohortReview", index: int, progress: Progress) -> None:
        entry = review.entries[index]
        step = _("Opening {name}").format(name=entry.name)
        scan, study = waiting_for(partial(review.open, index), span(progress, 0.0, 0.8), step)
        self.check(study)
        progress(0.8, step)
        with slicer.util.RenderBlocker():
            self._close()
            volume = whole_study.show_study(study, entry.name)
            self.present(volume)
        self._open = _Open(index, scan, volume, whole_study.work_stamp(scene_study(volume)))
        self.status.say(self.advice, self.warnings(study))
