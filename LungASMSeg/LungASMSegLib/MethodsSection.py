"""The network, the paper's shape model and the thresholds, on the chosen CT."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from slicer.i18n import tr as _

from LungASMSegLib.LungsSection import LungsSection
from LungASMSegLib.ModelSection import ModelSection
from lungseg.ct.result import LUNG_KEYS, LungResult
from lungseg.ct.segment import segment_lungs
from lungseg.ct.settings import LungSettings
from lungseg.mrml import views
from lungseg.mrml.meshes import lungs_mesh
from lungseg.mrml.methods_section import MethodsSection, Trial, dice_cell
from lungseg.mrml.study import scene_study
from lungseg.mrml.waiting import in_thread
from lungseg.progress import Progress

OUTLINE_STEP_MM = 1.5


class LungMethodsSection(MethodsSection):
    note = _(
        "Segments the CT with each method, and with your model if one is in use. Dice is against the CT's lungs as "
        "they are now, or else the default ones. Dense is the recovered tissue."
    )

    def obstacle(self) -> str:
        lungs = self.panel.section(LungsSection)
        return lungs.inputObstacle() or lungs.modelObstacle

    def methods(self, progress: Progress) -> dict[str, Callable[[Progress], Trial]]:
        lungs, scene = self.panel.section(LungsSection), scene_study(self.volume)
        reference = scene.current().ensure_lungs(progress)
        self.panel.section(ModelSection).hide()  # or it could be taken for the patient's lungs
        views.show_ct(scene.volume)
        if reference.pieces:  # The methods differ most at a mass.
            views.jump_to(reference.pieces[0].centre_lps)
        usual = replace(lungs.settings, recover_tissue=True, use_network=True)
        paper, plain = replace(usual, use_network=False), replace(usual, recover_tissue=False)
        choices: dict[str, tuple[Path | None, LungSettings]] = {
            _("Network and shape model"): (None, usual),
            _("Shape model (the paper)"): (None, paper),
        }
        if model := lungs.modelPath:
            choices |= {_("Network and your model"): (model, usual), _("Your model alone"): (model, paper)}
        choices[_("Otsu's threshold")] = model, replace(plain, threshold="otsu")
        choices[_("Iterative threshold")] = model, replace(plain, threshold="iterative")
        return {name: partial(self._try, reference, *choice) for name, choice in choices.items()}

    def _try(self, reference: LungResult, model: Path | None, settings: LungSettings, progress: Progress) -> Trial:
        image = scene_study(self.volume).image()
        found = in_thread(lambda report: segment_lungs(image, model, settings=settings, progress=report), progress)
        cells = {
            _("Lungs, ml"): f"{sum(found.volumes_ml[key] for key in LUNG_KEYS.values()):.0f}",
            _("Dense, ml"): f"{found.volumes_ml['recovered']:.0f}",
            **dice_cell(found.lung_masks, reference.lung_masks),
        }
        use = partial(self.panel.section(LungsSection).applyWith, model, settings)
        return Trial(cells, lungs_mesh(found, OUTLINE_STEP_MM), use)
