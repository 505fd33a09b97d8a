"""The section that tries every method on one case, and shows them side by side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import vtk
from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.metrics import dice
from lungseg.mrml.images import state_of
from lungseg.mrml.scene import while_present
from lungseg.mrml.section import Section
from lungseg.mrml.tables import RowTable
from lungseg.progress import Progress, span


@dataclass(frozen=True)
class Trial:
    """What one method gave."""

    cells: Mapping[str, str]
    mesh: vtk.vtkPolyData
    """Its outline, in world coordinates."""
    use: Callable[[], object]
    """Makes this the result."""


class MethodsSection(Section):
    """Comparing changes no result. The table lasts for as long as the CT and the ``subject`` stay the same."""

    title = _("Compare methods")
    tab, isStep = _("Methods"), False
    uiFile = str(Path(__file__).parent / "UI" / "Methods.ui")
    note = ""
    """What is compared, and with what."""
    outlineRgb = (1.0, 0.25, 0.2)
    """It must stand out from the result's own colours."""

    def subject(self) -> object:
        """Return a value that changes when the table no longer describes what the panel shows."""
        return None

    def obstacle(self) -> str:
        """Why the methods cannot be compared, or ""."""
        raise NotImplementedError

    def methods(self, progress: Progress) -> Mapping[str, Callable[[Progress], Trial]]:
        """Return a way to try each method, by its name."""
        raise NotImplementedError

    def setup(self) -> None:
        self._trials: dict[str, Trial] = {}
        self._triedOn: object = None
        self._selected: str | None = None
        self._outline = self.pointer(_("Outline of the method"), self.outlineRgb, None)
        self._table = RowTable(self.ui.methodTable, self._pick)
        self.ui.noteLabel.text = self.note
        self.ui.compareButton.connect("clicked()", lambda: self.run(self._compare))
        self.ui.useButton.connect("clicked()", self._use)

    def refresh(self) -> None:
        if self._trials and not self.panel.busy and self._basis() != self._triedOn:
            self._trials, self._selected = {}, None
            self._outline.hide()
            self.status.say("")
        if not self.isOpen:
            self._selected = None
            self._outline.hide()
        self.enable(self.ui.compareButton, self.obstacle(), hint=True)
        self.enable(self.ui.useButton, "" if self._selected else _("Select a method first."))
        self.ui.useButton.visible = bool(self._trials)
        rows = {name: {_("Method"): name, **each.cells} for name, each in self._trials.items()}
        self._table.show(rows, self._selected)

    def exit(self) -> None:
        self._pick(None)

    def sceneClosing(self) -> None:
        super().sceneClosing()
        self._triedOn = None

    def _basis(self) -> object:
        return self.volume and (self.volume.GetID(), state_of(self.volume), self.subject())

    def _compare(self, progress: Progress) -> None:
        progress, trials, failures = while_present(progress, self.volume), {}, []
        methods = self.methods(span(progress, 0.0, 0.1))
        for done, (name, attempt) in enumerate(methods.items()):
            share = span(span(progress, 0.1), done / len(methods), (done + 1) / len(methods))
            try:
                trials[name] = attempt(_named(share, name))
            except InputError as error:
                failures.append(f"{name}: {error}")
        self._trials, self._triedOn = trials, self._basis()
        self._pick(None)
        self.status.say(_("Select a row to see its outline in the slices.") if trials else "", failures)

    def _pick(self, name: str | None) -> None:
        self._selected = name
        if name is None:
            self._outline.hide()
        else:
            self._outline.show(self.volume, self._trials[name].mesh)
        self.refresh()

    def _use(self) -> None:
        if self._selected is not None:
            self._trials[self._selected].use()
            self._pick(None)


def dice_cell(found: Sequence[BoxMask], reference: Sequence[BoxMask]) -> dict[str, str]:
    """Return the column that says how well two groups of masks agree."""
    first, second = BoxMask.on_one_box([BoxMask.union(found), BoxMask.union(reference)])
    return {_("Dice"): f"{dice(first.voxels, second.voxels):.3f}"}


def _named(progress: Progress, name: str) -> Progress:
    return lambda fraction, _step: progress(fraction, name)
