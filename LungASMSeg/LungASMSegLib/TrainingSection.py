"""Train a shape model of the lungs in a child process."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from subprocess import CalledProcessError

from slicer.i18n import tr as _

from LungASMSegLib.ModelSection import KINDS, LABELS, ModelSection
from lungseg.errors import InputError
from lungseg.files import check_writable
from lungseg.imaging.cases import LEAST_CASES
from lungseg.imaging.write import write_image
from lungseg.mrml import segments
from lungseg.mrml.child import Outcome, scratch_folder
from lungseg.mrml.dialogs import ask_save_path, typed_path
from lungseg.mrml.images import image_from_volume
from lungseg.mrml.parameters import set_choices
from lungseg.mrml.scene import Segmentation, require_present
from lungseg.mrml.section import Section
from lungseg.progress import Progress
from lungseg.shape.training import TrainingSettings
from lungseg.terminology import LUNG
from lungseg.xray.settings import POINTS, XrayTrainingSettings

LUNG_NAME = re.compile("lung|lobe", re.IGNORECASE)
NOT_IN_FILE_NAMES = re.compile(r"[^\w -]")
MAX_NAME_LENGTH = 60


class TrainingSection(Section):
    title = _("Train a shape model")
    tab, isStep = _("Train"), False
    isAboutScan = False
    uiFile = "UI/LungASMSegTraining.ui"
    parameters = {
        "TrainingKind": "kindBox",
        "TrainingLandmarks": "pointsBox",
        "TrainingSource": "sourceBox",
        "TrainingFolder": "folderPath",
        "TrainingMethod": "methodBox",
        "TrainingLambda": "lambdaSpin",
        "TrainingModes": "modesSpin",
    }

    def setup(self) -> None:
        self._output = Path.home() / "lung-model.npz"
        set_choices(self.ui.kindBox, LABELS)
        set_choices(self.ui.pointsBox, {str(count): str(count) for count in POINTS}, str(XrayTrainingSettings.points))
        set_choices(self.ui.sourceBox, {"folder": _("A folder"), "scene": _("Segmentations in the scene")})
        set_choices(self.ui.methodBox, {"rpca": _("Robust PCA"), "pca": _("PCA")})
        self.ui.modesSpin.value = TrainingSettings.modes
        self.ui.nodesSelector.connect("checkedNodesChanged()", self.refresh)
        self.ui.trainButton.connect("clicked()", self._ask)

    def refresh(self) -> None:
        self.ui.sourceBox.visible = self.ui.sourceBoxLabel.visible = self._forCt
        self.ui.pointsBox.visible = self.ui.pointsBoxLabel.visible = not self._forCt
        self.ui.folderPath.visible = self.ui.folderPathLabel.visible = not self._fromScene
        self.ui.nodesSelector.visible = self.ui.nodesSelectorLabel.visible = self._fromScene
        self.ui.lambdaSpin.enabled = self.ui.lambdaSpinLabel.enabled = self.ui.methodBox.currentData == "rpca"
        self.enable(self.ui.trainButton, self._obstacle(), hint=True)

    @property
    def _forCt(self) -> bool:
        return self.ui.kindBox.currentData == "ct"

    @property
    def _fromScene(self) -> bool:
        return self._forCt and self.ui.sourceBox.currentData == "scene"

    def _obstacle(self) -> str:
        if not self._fromScene:
            return "" if typed_path(self.ui.folderPath) else _("Choose the folder that holds the training cases.")
        enough = len(self.ui.nodesSelector.checkedNodes()) >= LEAST_CASES
        return "" if enough else _("Tick at least {count} segmentations.").format(count=LEAST_CASES)

    def _ask(self) -> None:
        path = ask_save_path(self.title, self._output, ".npz")
        if path is not None:
            self._output = path
            self.run(self._start)

    def _start(self, progress: Progress) -> None:
        kind = self.ui.kindBox.currentData
        check_writable(self._output)
        _ensurePackages(KINDS[kind].requirements)
        with ExitStack() as stack:
            scratch = scratch_folder(stack)
            folder, skipped, trained = typed_path(self.ui.folderPath), [], scratch / "model.npz"
            if self._fromScene:
                folder, skipped = scratch, writeCases(self.ui.nodesSelector.checkedNodes(), scratch, progress)
            arguments = [KINDS[kind].command, str(folder), "-o", str(trained), "--keep-names", *self._settings()]
            self.runChild(arguments, lambda outcome: self._finish(outcome, kind, trained, skipped), stack.pop_all())

    def _settings(self) -> list[str]:
        weight = self.ui.lambdaSpin.value if self.ui.methodBox.currentData == "rpca" else 0
        return [
            *("--method", self.ui.methodBox.currentData, "--modes", str(self.ui.modesSpin.value)),
            *(("--lambda", str(weight)) if weight else ()),
            *(() if self._forCt else ("--points", self.ui.pointsBox.currentData)),
        ]

    def _finish(self, outcome: Outcome, kind: str, trained: Path, skipped: list[str]) -> None:
        """The names of the cases, which may name patients, go to the panel and not into the user's file."""
        if not outcome.finished:
            return
        model = KINDS[kind].load(trained)
        names = model.provenance["cases"]
        numbered = [f"case {number}" for number in range(1, len(names) + 1)]
        replace(model, provenance={**model.provenance, "cases": numbered}).save(self._output)
        self.status.say(_("Saved {path}").format(path=self._output), [*skipped, *outcome.warnings])
        self.panel.section(ModelSection).show(kind, self._output, names)


def writeCases(nodes: Sequence[Segmentation], folder: Path, progress: Progress) -> list[str]:
    """Write each node's lungs, and its source CT if it has one. Returns a warning for each node that was skipped."""
    warnings = []
    for index, node in enumerate(nodes):
        progress(index / len(nodes), _("Collecting {name}").format(name=node.GetName()))
        require_present(node)
        name = f"{NOT_IN_FILE_NAMES.sub('_', node.GetName())[:MAX_NAME_LENGTH]} ({index + 1})"
        mask, volume = segments.read_union(node, _lungSegmentIds(node)), segments.source_volume(node)
        if mask is None:
            warnings.append(_("Skipped {name}: it is empty.").format(name=node.GetName()))
            continue
        write_image(mask, folder / f"{name}_lungs.nrrd")
        if volume is not None and not volume.IsA("vtkMRMLLabelMapVolumeNode"):
            write_image(image_from_volume(volume), folder / f"{name}_ct.nii")
    return warnings


def _lungSegmentIds(node: Segmentation) -> list[str]:
    """Return the segments that are lung by their name or their code, or else all of them."""
    everything = segments.segments_of(node)
    lungs = [
        id_ for id_, e in everything.items() if LUNG_NAME.search(e.GetName() or "") or LUNG.value in e.GetTerminology()
    ]
    return lungs or list(everything)


def _ensurePackages(requirements: Sequence[str]) -> None:
    """Offer to install those that are missing."""
    try:
        if requirements:
            import_module("slicer.packaging").pip_ensure(
                " ".join(requirements), requester="LungSegExtension", prompt_restart=False
            )
    except (RuntimeError, CalledProcessError) as error:
        message = _("This needs {packages}, which could not be installed: {cause}")
        raise InputError(message.format(packages=", ".join(requirements), cause=error)) from error
