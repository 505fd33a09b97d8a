"""A 4D CT: following the GTV through its phases, and stepping through them."""

from contextlib import suppress
from functools import partial

import qt
import SimpleITK as sitk
from slicer.i18n import tr as _

from LungNoduleSegLib.ScanSection import ScanSection
from lungseg.errors import InputError
from lungseg.imaging.grid import Grid
from lungseg.mrml import whole_study
from lungseg.mrml.dialogs import insisting, typed_path
from lungseg.mrml.phases import PhaseViewer, phases_in
from lungseg.mrml.section import Section
from lungseg.mrml.waiting import waiting_for
from lungseg.planning.phases import is_summary, phases_of
from lungseg.progress import Progress, span
from lungseg.study.breathing import Breathing
from lungseg.study.parts import TARGETS
from lungseg.study.parts.targets import gross_masks

FRAME_MS = 300
OUTLINE_ALONE = _("The scene keeps the motion, and not the phases' images. To see those, press Follow the GTV again.")


class BreathingSection(Section):
    title = _("4D CT")
    tab = _("Planning")
    uiFile = "UI/LungNoduleSegBreathing.ui"

    def setup(self) -> None:
        ui, self.scan, self._viewer = self.ui, self.panel.section(ScanSection), PhaseViewer()
        self._parts: tuple[object, list[sitk.Image]] = (None, [])
        """The surroundings of the tumours in each phase, after the digest of the breathing that they belong to."""
        self._player = qt.QTimer()
        self._player.connect("timeout()", self._advance)
        ui.allButton.connect("clicked()", self._tickAll)
        ui.followButton.connect("clicked()", lambda: self.run(self._follow))
        ui.removeButton.connect("clicked()", lambda: self.run(self._remove))
        ui.phaseSlider.connect("valueChanged(int)", self._showPhase)
        ui.playCheck.connect("toggled(bool)", lambda on: self._player.start(FRAME_MS) if on else self._player.stop())

    @property
    def breathing(self) -> Breathing | None:
        return scene.record.state.breathing if (scene := self.scan.study) else None

    def scanChanged(self) -> None:
        super().scanChanged()
        self._parts = None, []
        self._stop()

    def refresh(self) -> None:
        ui, breathing = self.ui, self.breathing
        for button in (ui.followButton, ui.allButton):
            self.enable(button, self.scan.obstacle)
        for widget in (ui.removeButton, ui.playCheck, ui.phaseSlider):
            self.enable(widget, "" if breathing else _("Follow the GTV through the phases first."))
        if not (breathing and self.isOpen) or self.panel.busy:
            self._stop()
        ui.phaseSlider.maximum = len(breathing.phases) if breathing else 0

    def exit(self) -> None:
        self._stop()

    def sceneClosing(self) -> None:
        super().sceneClosing()
        self._stop()
        self._viewer.remove()

    def _stop(self) -> None:
        self.ui.playCheck.checked, self.ui.phaseSlider.value = False, 0

    def _advance(self) -> None:
        slider = self.ui.phaseSlider
        slider.value = slider.value % max(slider.maximum, 1) + 1

    def _showPhase(self) -> None:
        """The slider's first place is the CT itself."""
        index = self.ui.phaseSlider.value - 1
        scene, breathing = (self.scan.study, self.breathing) if index >= 0 else (None, None)
        self.ui.phaseLabel.text = _("Phase {name}").format(name=breathing.phases[index]) if breathing else _("The CT")
        self.status.hint(OUTLINE_ALONE if breathing and breathing.digest != self._parts[0] else "")
        if scene and breathing:
            with suppress(InputError):  # The GTV has been deleted.
                part = self._parts[1][index] if breathing.digest == self._parts[0] else None
                show = partial(self._viewer.show, scene.volume, index, self.ui.phaseLabel.text, part)
                if self._viewer.isPrepared(study := scene.current().snapshot):
                    show()
                else:
                    with self.showingBar(""):
                        self._viewer.prepare(study, self.status.progress)
                        show()  # The first phase also adds its nodes to the scene.
                return
        self._viewer.hide()

    def _tickAll(self) -> None:
        selector = self.ui.volumesSelector
        for node in map(selector.nodeFromIndex, range(selector.nodeCount())):
            isPhase = node.GetImageData() is not None and not is_summary(node.GetName())
            selector.setCheckState(node, qt.Qt.Checked if isPhase else qt.Qt.Unchecked)

    def _follow(self, progress: Progress) -> None:
        scene, folder, parts = self.scene, typed_path(self.ui.folderPath), list[sitk.Image]()
        progress, ticked = scene.whilePresent(progress), self.ui.volumesSelector.checkedNodes()
        masks = gross_masks(scene.current().state, Grid.of(scene.image()))
        if bool(folder) == bool(ticked):
            raise InputError(_("Either tick the loaded phases, or choose the folder that holds them."))
        if folder:
            phases = waiting_for(partial(phases_of, folder), span(progress, 0.0, 0.2), _("Looking for the phases"))
        else:
            phases = list(phases_in(ticked))
        with scene.changing() as study:

            def follow(insist: bool) -> None:
                parts.clear()
                kept = self._viewer.keeping(phases, Grid.of(study.image), list(masks.values()), parts)
                study.follow_breathing(kept, insist=insist, progress=span(progress, 0.2, 0.9))

            insisting(follow)
            study.ensure_targets(span(progress, 0.9))
        assert study.state.breathing and study.state.targets
        self._parts = study.state.breathing.digest, parts
        self.scan.show()
        whole_study.reveal([scene.nodeOf(TARGETS) or scene.show(TARGETS)])
        message = _("The GTV was followed through {count} phases. Step through them to check it.")
        self.status.say(message.format(count=len(phases)), study.state.targets.warnings)

    def _remove(self, progress: Progress) -> None:
        with self.scene.changing() as study:
            study.remove_phases()
            study.refresh(TARGETS, progress=progress)
        self._parts = None, []
        self.status.say(_("The targets no longer hold the motion."))
