"""Correct the lungs with a click, and see how they came about."""

from collections.abc import Callable
from functools import partial

import slicer
from slicer.i18n import tr as _

from LungASMSegLib.Logic import FITTED_MODEL, LUNG_POINTS, NOT_LUNG_POINTS, THRESHOLD_ONLY
from LungASMSegLib.LungsSection import LungsSection
from LungASMSegLib.PointWatcher import Markups, PointWatcher
from lungseg.ct.result import FITTED_METHODS, MASS, Piece
from lungseg.mrml import views
from lungseg.mrml.lungs import LUNG_NODES
from lungseg.mrml.points import PlaceButton, points_lps
from lungseg.mrml.section import Section
from lungseg.mrml.tables import RowTable
from lungseg.progress import Progress

ROLES = (LUNG_POINTS, NOT_LUNG_POINTS)
SIDES = {"right": _("Right"), "left": _("Left")}
MOST_ROWS = 4  # leaves room for the warnings


class CorrectionSection(Section):
    title = _("Correct and inspect")
    tab = _("Lungs")
    uiFile = "UI/LungASMSegCorrection.ui"
    errorDialogs = False

    def setup(self) -> None:
        self._lungsSection = self.panel.section(LungsSection)
        self._lungsSection.whenUndone.append(lambda: self.later(self._correctIfNeeded))
        self._points = PointWatcher(self, self._correctIfNeeded)
        self._pieces = PieceList(self, self._lungsSection)
        self.placeButtons = [
            PlaceButton(button, partial(self._pointList, role))
            for button, role in zip((self.ui.lungButton, self.ui.notLungButton), ROLES, strict=True)
        ]
        self.ui.undoButton.connect("clicked()", self._points.undo)
        self.ui.clearButton.connect("clicked()", self._clear)
        self.ui.surfaceCheck.connect("clicked(bool)", lambda on: self._show(FITTED_MODEL, self.logic.fittedModel, on))
        self.ui.thresholdCheck.connect(
            "clicked(bool)", lambda on: self._show(THRESHOLD_ONLY, self.logic.thresholdOnly, on)
        )

    def refresh(self) -> None:
        lungs = self._lungsSection.result
        self._observeLists()
        self._pieces.refresh()
        record = LUNG_NODES.of(lungs)
        obstacle = "" if lungs else _("Segment the lungs first.")
        if record and record.result.method not in FITTED_METHODS:
            obstacle = _("These lungs were made without the shape model, so there is no fit to correct.")
        for widget in (self.ui.lungButton, self.ui.notLungButton, self.ui.surfaceCheck, self.ui.thresholdCheck):
            self.enable(widget, obstacle, hint=True)
        for button in (self.ui.undoButton, self.ui.clearButton):
            self.enable(button, "" if any(map(points_lps, self._points.lists)) else _("There are no points."))
        for check, role in ((self.ui.surfaceCheck, FITTED_MODEL), (self.ui.thresholdCheck, THRESHOLD_ONLY)):
            node = lungs and lungs.GetNodeReference(role)
            check.checked = bool(node and node.GetDisplayVisibility())

    def _pointList(self, role: str) -> Markups:
        points = self.logic.pointList(self._lungsSection.result, role)
        points.SetDisplayVisibility(True)
        self._observeLists()
        return points

    def _observeLists(self) -> None:
        lungs = self._lungsSection.result
        before = self._points.lists
        self._points.watch(lungs and lungs.GetNodeReference(role) for role in ROLES)
        if not set(before) <= set(self._points.lists):
            self.exit()
            if not self.panel.busy and lungs is not None:
                self.status.say("")

    def _clear(self) -> None:
        self._points.history.clear()
        for points in self._points.lists:
            points.RemoveAllControlPoints()
        self.refresh()

    def _correctIfNeeded(self) -> None:
        lungs = self._lungsSection.result
        if lungs is not None and self.logic.needsCorrection(lungs):
            self.run(self._correct)

    def _correct(self, progress: Progress) -> None:
        lungs = self._lungsSection.result
        self.logic.correctLungs(lungs, progress)
        result = LUNG_NODES.described(lungs)
        if result.lung_points or result.not_lung_points:
            text = _("Points in force: {lung} lung, {notLung} not lung.")
            summary = text.format(lung=len(result.lung_points), notLung=len(result.not_lung_points))
            for text, amounts in (
                (_("Lung points added {ml} ml."), result.added_ml),
                (_("Not-lung points removed {ml} ml."), result.removed_ml),
            ):
                summary += " " + text.format(ml=", ".join(f"{each:.1f}" for each in amounts)) if amounts else ""
        elif result.dropped:
            summary = _("No point is in force. The pieces that you dropped stay out.")
        else:
            summary = _("Back to the automatic result.")
        self.status.say(" ".join([summary, *self.logic.notes]))
        self._lungsSection.showIn3dSoon()

    def _show(self, role: str, make: Callable[..., slicer.vtkMRMLDisplayableNode], visible: bool) -> None:
        lungs = self._lungsSection.result
        if lungs is None:
            return
        if visible:
            self.run(lambda progress: make(lungs, progress).SetDisplayVisibility(True))
        elif lungs.GetNodeReference(role):
            lungs.GetNodeReference(role).SetDisplayVisibility(False)
        if role == FITTED_MODEL and lungs.GetDisplayNode():  # the two surfaces would hide each other
            lungs.GetDisplayNode().SetVisibility3D(not self.ui.surfaceCheck.checked)


class PieceList:
    """A part of ``section``. Until the user picks a row, the likeliest mass is selected."""

    def __init__(self, section: Section, lungs: LungsSection) -> None:
        self._section, self._lungs, self._ui = section, lungs, section.ui
        self._number = 1
        self._table = RowTable(self._ui.pieceTable, self._goTo, MOST_ROWS)
        lungs.whenApplied.append(lambda: setattr(self, "_number", 1))
        self._ui.dropButton.connect("clicked()", lambda: section.run(self._toggle))
        self._ui.outlineButton.connect("clicked()", lambda: section.attempt(self._outline))

    def refresh(self) -> None:
        pieces, piece = self._pieces(), self._selected()
        self._ui.pieceTable.visible = self._ui.dropButton.visible = self._ui.outlineButton.visible = bool(pieces)
        self._table.show({each.number: _row(each) for each in pieces}, piece and piece.number)
        if piece:
            self._ui.dropButton.text = _("Drop this piece") if piece.is_kept else _("Keep this piece")
            self._section.enable(
                self._ui.dropButton, _("Your point added it. Undo the point.") if piece.is_added else ""
            )
            self._section.enable(self._ui.outlineButton, "" if piece.is_kept else _("Keep the piece first."))

    def _pieces(self) -> list[Piece]:
        return self._section.logic.pieces(self._lungs.result) if self._lungs.result else []

    def _selected(self) -> Piece | None:
        pieces = self._pieces()
        return next((each for each in pieces if each.number == self._number), pieces[0] if pieces else None)

    def _goTo(self, number: int) -> None:
        self._number = number
        if piece := self._selected():
            views.jump_to(piece.centre_lps)
        self.refresh()

    def _toggle(self, progress: Progress) -> None:
        if piece := self._selected():
            self._section.logic.keepPiece(self._lungs.result, piece.number, not piece.is_kept, progress)
            text = _("Dropped {ml:.1f} ml.") if piece.is_kept else _("Kept {ml:.1f} ml again.")
            self._section.status.say(" ".join([text.format(ml=piece.volume_ml), *self._section.logic.notes]))
            self._lungs.showIn3dSoon()

    def _outline(self) -> None:
        if piece := self._selected():
            volume = LUNG_NODES.origin(self._lungs.result)[0]
            slicer.util.selectModule("LungNoduleSeg")
            slicer.util.getModuleWidget("LungNoduleSeg").outlineAt(volume, piece.centre_lps)


def _row(piece: Piece) -> dict[str, str]:
    kind = _("Mass") if piece.kind == MASS else _("Other tissue")
    return {
        _("Recovered piece"): f"{piece.number}.  {kind}",
        _("Side"): SIDES[piece.side],
        _("Volume"): f"{piece.volume_ml:.1f} ml",
        _("In the lung"): "✓ " + _("Kept") if piece.is_kept else "✗ " + _("Dropped"),
    }
