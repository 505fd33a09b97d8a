"""The network and the papers' methods, on the selected nodule."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial

from slicer.i18n import tr as _

from LungNoduleSegLib import Wording
from LungNoduleSegLib.NodulesSection import NodulesSection
from lungseg.guidelines.nodule import rounded
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.mrml.meshes import outline_mesh
from lungseg.mrml.methods_section import MethodsSection, Trial, dice_cell
from lungseg.mrml.study import scene_study
from lungseg.nodules.result import METHODS
from lungseg.progress import Progress


class NoduleMethodsSection(MethodsSection):
    note = _(
        "Outlines the selected nodule with each method. The papers' methods draw the border of what the network has "
        "found. Dice is against the outline as it is now, and KS is the misfit of the method's mixture."
    )
    outlineRgb = (0.0, 0.35, 1.0)

    def subject(self) -> object:
        nodule = self.panel.section(NodulesSection).selected
        return nodule and (nodule.key, nodule.record.prompt and replace(nodule.record.prompt, method="auto"))

    def obstacle(self) -> str:
        nodule = self.panel.section(NodulesSection).selected
        return nodule.problem if nodule else _("Accept a candidate or add a nodule first.")

    def methods(self, progress: Progress) -> dict[str, Callable[[Progress], Trial]]:
        nodules = self.panel.section(NodulesSection)
        nodule = nodules.selected
        assert nodule is not None
        nodules.bringIntoView(nodule)
        return {name: partial(self._try, nodule.record.number, method) for method, name in METHODS.items()}

    def _try(self, number: int, method: str, progress: Progress) -> Trial:
        study = copy(scene_study(self.volume).current())
        shown, found = study.lesion(number).result, study.redo_lesion(number, method=method, progress=progress).result
        assert shown and found
        grid = Grid.of(study.image)
        cells = {
            _("Long, mm"): str(rounded(found.measurements.long_axis_mm)),
            _("Volume"): Wording.volumeText(found.measurements.volume_mm3),
            **dice_cell([BoxMask.of(found.mask, grid)], [BoxMask.of(shown.mask, grid)]),
            _("KS"): f"{found.method_fit.ks:.3f}" if found.method_fit else "",
        }
        return Trial(cells, outline_mesh(found.mask), partial(self.panel.section(NodulesSection).useMethod, method))
