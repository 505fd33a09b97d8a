"""Correct the lungs with a click or by dropping a recovered piece, and see how they came about."""

from collections.abc import Callable
from functools import partial

import slicer
from slicer.i18n import tr as _

from LungASMSegLib.Logic import FITTED_MODEL, THRESHOLD_ONLY
from LungASMSegLib.LungsSection import LungsSection
from LungASMSegLib.PointWatcher import PointWatcher
from lungseg.ct.result import FITTED_METHODS, MASS, Piece
from lungseg.mrml import views
from lungseg.mrml.lungs import LUNG_NODES, ROLES
from lungseg.mrml.section import Section
from lungseg.mrml.tables import RowTable
from lungseg.progress import Progress

SIDES = {"right": _("Right"), "left": _("Left")}
MOST_ROWS = 4  # This leaves room for the warnings.


class CorrectionSection(Section):
    title = _("Correct and inspect")
    tab = _("Lungs")
    uiFile = "UI/LungASMSegCorrection.ui"
    errorDialogs = False

    def setup(self) -> None:
        ui, self._lungs = self.ui, self.panel.section(LungsSection)
        self._number = 1
        """That of the selected piece. Until the user picks a row, it is the likeliest mass."""
        self._table = RowTable(ui.pieceTable, self._goToPiece, MOST_ROWS)
        self._points = PointWatcher(self, self._correctIfNeeded)
        self._lungs.whenApplied.append(lambda: setattr(self, "_number", 1))
        self._lungs.whenUndone.append(lambda: self.later(self._correctIfNeeded))
        for button, role in zip((ui.lungButton, ui.notLungButton), ROLES, strict=True):
            self._points.placeWith(button, partial(self._pointList, role))
        ui.undoButton.connect("clicked()", self._points.undo)
        ui.clearButton.connect("clicked()", self._clear)
        ui.dropButton.connect("clicked()", lambda: self.run(self._togglePiece))
        ui.outlineButton.connect("clicked()", lambda: self.attempt(self._outlinePiece))
        ui.surfaceCheck.connect("clicked(bool)", lambda on: self._show(FITTED_MODEL, self.logic.fittedModel, on))
        ui.thresholdCheck.connect("clicked(bool)", lambda on: self._show(THRESHOLD_ONLY, self.logic.thresholdOnly, on))

    def refresh(self) -> None:
        ui, lungs, piece = self.ui, self._lungs.result, self._selectedPiece()
        if self._points.watch(lungs, ROLES) and lungs and not self.panel.busy:
            self.status.say("")
        result = lungs and LUNG_NODES.described(lungs)
        obstacle = "" if result else _("Segment the lungs first.")
        if result and result.method not in FITTED_METHODS:
            obstacle = _("These lungs were made without the shape model, so there is no fit to correct.")
        for widget in (ui.lungButton, ui.notLungButton, ui.surfaceCheck, ui.thresholdCheck):
            self.enable(widget, obstacle, hint=True)
        for button in (ui.undoButton, ui.clearButton):
            self.enable(button, self._points.undoObstacle)
        for check, role in ((ui.surfaceCheck, FITTED_MODEL), (ui.thresholdCheck, THRESHOLD_ONLY)):
            check.checked = bool(lungs and (node := lungs.GetNodeReference(role)) and node.GetDisplayVisibility())
        ui.dropButton.visible = ui.outlineButton.visible = piece is not None
        self._table.show(
            {each.number: _row(each) for each in (result.pieces if result else ())}, piece and piece.number
        )
        if piece:
            ui.dropButton.text = _("Drop this piece") if piece.is_kept else _("Keep this piece")
            self.enable(ui.dropButton, _("Your point added it. Undo the point.") if piece.is_added else "")
            self.enable(ui.outlineButton, "" if piece.is_kept else _("Keep the piece first."))

    def _pointList(self, role: str) -> slicer.vtkMRMLMarkupsNode:
        return self.logic.pointList(self._lungs.result, role)

    def _clear(self) -> None:
        self._points.history.clear()
        for points in self._points.lists:
            points.RemoveAllControlPoints()
        self.refresh()

    def _correctIfNeeded(self) -> None:
        if (lungs := self._lungs.result) and self.logic.needsCorrection(lungs):
            self.run(self._correct)

    def _correct(self, progress: Progress) -> None:
        self.logic.correctLungs(lungs := self._lungs.result, progress)
        result = LUNG_NODES.described(lungs)
        if result.lung_points or result.not_lung_points:
            counts = {"lung": len(result.lung_points), "notLung": len(result.not_lung_points)}
            changes = {
                _("Lung points added {ml} ml."): result.added_ml,
                _("Not-lung points removed {ml} ml."): result.removed_ml,
            }
            amounts = (text.format(ml=", ".join(f"{e:.1f}" for e in ml)) for text, ml in changes.items() if ml)
            self._say(_("Points in force: {lung} lung, {notLung} not lung.").format(**counts), *amounts)
        elif result.dropped:
            self._say(_("No point is in force. The pieces that you dropped stay out."))
        else:
            self._say(_("Back to the automatic result."))

    def _say(self, *sentences: str) -> None:
        self.status.say(" ".join([*sentences, *self.logic.notes]))
        self._lungs.showIn3dSoon()

    def _show(self, role: str, make: Callable[..., slicer.vtkMRMLDisplayableNode], visible: bool) -> None:
        if (lungs := self._lungs.result) is None:
            return
        if visible:
            self.run(lambda progress: make(lungs, progress).SetDisplayVisibility(True))
        elif lungs.GetNodeReference(role):
            lungs.GetNodeReference(role).SetDisplayVisibility(False)
        if role == FITTED_MODEL and lungs.GetDisplayNode():  # The two surfaces would hide each other.
            lungs.GetDisplayNode().SetVisibility3D(not self.ui.surfaceCheck.checked)

    def _selectedPiece(self) -> Piece | None:
        pieces = LUNG_NODES.described(lungs).pieces if (lungs := self._lungs.result) else ()
        return next((each for each in pieces if each.number == self._number), pieces[0] if pieces else None)

    def _goToPiece(self, number: int) -> None:
        self._number = number
        if piece := self._selectedPiece():
            views.jump_to(piece.centre_lps)
        self.refresh()

    def _togglePiece(self, progress: Progress) -> None:
        if piece := self._selectedPiece():
            self.logic.keepPiece(self._lungs.result, piece.number, not piece.is_kept, progress)
            text = _("Dropped {ml:.1f} ml.") if piece.is_kept else _("Kept {ml:.1f} ml again.")
            self._say(text.format(ml=piece.volume_ml))

    def _outlinePiece(self) -> None:
        if piece := self._selectedPiece():
            volume = self.volume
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
