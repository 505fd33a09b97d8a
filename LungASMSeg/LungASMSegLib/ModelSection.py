"""What a shape model has learned: its variance, its modes and the sparse error of its training cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from LungASMSegLib.Charts import varianceCurve
from LungASMSegLib.SegmentingSection import SegmentingSection
from lungseg.ct import model as ct
from lungseg.mrml import views
from lungseg.mrml.meshes import colour_by, write_mesh
from lungseg.mrml.parameters import set_choices, set_value
from lungseg.mrml.scene import add_node, present, remove_nodes
from lungseg.mrml.section import Section
from lungseg.mrml.tables import show_rows
from lungseg.shape.model import case_errors
from lungseg.xray import model as xray

MM_PER_PERCENT = 3.0  # draws a radiograph's chest about life size
OUTLINE_HALF_WIDTH = 0.6  # % of the chest's width
MODES_SHOWN = 5
MIN_RED = 0.1  # keeps the colour scale from magnifying rounding


@dataclass(frozen=True)
class ModelKind:
    label: str
    command: str
    load: Callable[[Path | None], Any]
    """None gives the built-in model."""
    sparseError: Callable[[Any], np.ndarray]
    errorUnit: str
    mesh: Callable[[Any, np.ndarray], tuple[np.ndarray, np.ndarray]]
    """It gives the vertices and faces of one of a model's shapes. The vertices go through the landmarks in rounds."""
    requirements: Sequence[str] = ()
    """What training needs and Slicer lacks."""


def _surface(model: ct.LungModel, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return shape, model.mesh.faces


def _ribbons(model: xray.XrayModel, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the outlines as flat bands in a coronal plane."""
    count, offsets = len(shape), OUTLINE_HALF_WIDTH * model.layout.normals(shape)
    x, y = MM_PER_PERCENT * np.vstack([shape + offsets, shape - offsets]).T
    this, following = np.arange(count), model.layout.neighbours[1]
    triangles = [(this, following, this + count), (following, following + count, this + count)]
    return np.column_stack([x, 0 * x, -y]), np.hstack(triangles).T


KINDS = {
    "ct": ModelKind(_("Lungs in CT"), "train-ct", ct.chosen_model, lambda model: model.sparse_error_mm, "mm", _surface),
    "xray": ModelKind(
        _("Radiographs"),
        "train-xray",
        xray.chosen_model,
        lambda model: model.sparse_error,
        "%",
        _ribbons,
        ("scikit-image>=0.26", "scikit-learn>=1.9"),
    ),
}
LABELS = {key: kind.label for key, kind in KINDS.items()}


class ModelSection(Section):
    title = _("Inspect a shape model")
    tab = _("Train")
    isAboutScan = False
    uiFile = "UI/LungASMSegModel.ui"

    def setup(self) -> None:
        self._users = {each.modelKind: each for each in self.panel.sections if isinstance(each, SegmentingSection)}
        self._kind = "ct"
        self._model: Any = None
        self._path: Path | None = None
        self._ranking: list[int] = []
        self._hidden: list[slicer.vtkMRMLDisplayNode] = []
        self.node: slicer.vtkMRMLModelNode | None = None
        self.sliders = [getattr(self.ui, f"mode{number}Slider") for number in range(1, MODES_SHOWN + 1)]
        set_choices(self.ui.kindBox, LABELS)
        self.ui.kindBox.connect("currentIndexChanged(int)", self.refresh)
        for slider in self.sliders:
            slider.connect("valueChanged(double)", self._draw)
        self.ui.casesTable.connect("itemSelectionChanged()", self._draw)
        self.ui.showButton.connect("clicked()", lambda: self.run(self._showModelInUse))
        self.ui.useButton.connect("clicked()", lambda: self._users[self._kind].useModel(self._path))
        self.ui.hideButton.connect("clicked()", self.hide)
        for section in self._users.values():
            section.whenApplied.append(self.hide)  # or the model could be taken for the patient's lungs

    def refresh(self) -> None:
        shown = self._model is not None
        nothing = "" if shown else _("No model is shown.")
        inUse = _("This model is in use.") if self._path == self._users[self._kind].modelPath else ""
        self.ui.details.visible = shown
        self.enable(self.ui.showButton, self._users[self.ui.kindBox.currentData].modelObstacle)
        self.enable(self.ui.useButton, nothing or inUse)
        self.enable(self.ui.hideButton, nothing)

    def show(self, kind: str, path: Path | None, caseNames: Sequence[str] | None = None) -> None:
        """Show the model in ``path``, or the built-in one, alone in the 3D view."""
        model = KINDS[kind].load(path)
        self.hide()
        self._kind, self._model, self._path = kind, model, path
        set_value(self.ui.kindBox, kind)
        modes = len(model.shapes.variances)
        self.ui.curveLabel.setPixmap(varianceCurve(model.explained, modes))
        for index, slider in enumerate(self.sliders):
            slider.value, slider.enabled = 0.0, index < modes
        self._listCases(caseNames or model.provenance.get("cases", ()))
        name = path.name if path else _("Built-in model")
        summary = _("{name}: {cases} cases, {modes} modes.")
        self.status.say(summary.format(name=name, cases=len(self._errors), modes=modes))
        self.open()
        if self.panel.isEntered:
            self.enter()

    def hide(self) -> None:
        self._model = None
        self.status.say("")
        self.exit()

    def sceneClosing(self) -> None:
        super().sceneClosing()
        self.hide()

    def enter(self) -> None:
        if self._model is None or self.node is not None:
            return
        views.restore_layout()
        # The model lies about the origin, where a patient's lungs would cut through it.
        self._hidden = [e for e in slicer.util.getNodesByClass("vtkMRMLSegmentationDisplayNode") if e.GetVisibility3D()]
        for display in self._hidden:
            display.SetVisibility3D(False)
        self.node = add_node("vtkMRMLModelNode", _("Lung shape model"))
        self._draw()
        for part in self._nodes():
            part.SetSaveWithScene(False)
        views.frame_in_3d(self.node)
        self.refresh()

    def exit(self) -> None:
        """The model is in the scene only while the user is in this module."""
        remove_nodes(self._nodes())
        for display in self._hidden:
            display.SetVisibility3D(True)
        self.node, self._hidden = None, []
        self.refresh()

    def _showModelInUse(self, _progress: object) -> None:
        kind = self.ui.kindBox.currentData
        self.show(kind, self._users[kind].modelPath)

    @property
    def _errors(self) -> np.ndarray:
        return KINDS[self._kind].sparseError(self._model)

    def _nodes(self) -> list[slicer.vtkMRMLNode]:
        display = self.node and self.node.GetDisplayNode()
        return [node for node in (self.node, display, display and display.GetColorNode()) if node]

    def _listCases(self, names: Sequence[str]) -> None:
        errors, unit = self._errors, KINDS[self._kind].errorUnit
        if len(names) != len(errors):
            names = [_("case {number}").format(number=index + 1) for index in range(len(errors))]
        rms = np.array(case_errors(errors))
        self._ranking = np.argsort(-rms, kind="stable").tolist() if errors.any() else []
        titles = _("Case"), _("RMS error [{unit}]").format(unit=unit), _("Largest [{unit}]").format(unit=unit)
        cells = ((names[case], f"{rms[case]:.2f}", f"{errors[case].max():.1f}") for case in self._ranking)
        rows = [dict(zip(titles, each, strict=True)) for each in cells]
        self.ui.casesTable.clearSelection()
        show_rows(self.ui.casesTable, rows)
        self.ui.casesTable.selectRow(0)

    def _draw(self) -> None:
        if self._model is None or not present(self.node):
            return
        kind, shapes = KINDS[self._kind], self._model.shapes
        deviations = np.zeros(len(shapes.variances))
        deviations[:MODES_SHOWN] = [slider.value for slider in self.sliders][: len(deviations)]
        vertices, faces = kind.mesh(self._model, shapes.shape(deviations * np.sqrt(shapes.variances)))
        write_mesh(self.node, vertices, faces)
        errors, red = np.zeros(len(shapes.mean)), max(float(self._errors.max()) / 2, MIN_RED)
        if self._ranking:
            errors = self._errors[self._ranking[max(self.ui.casesTable.currentRow(), 0)]]
            note = _(
                "Sparse error is what robust PCA set aside. Click on a case to see it: white 0, red {red:.1f} {unit}."
            )
        else:
            note = _("No sparse error: the model was trained with plain PCA, or no case had any.")
        self.ui.errorNote.text = note.format(red=red, unit=kind.errorUnit)
        colour_by(self.node, "Sparse error", np.resize(errors, len(vertices)), red)
