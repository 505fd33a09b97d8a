"""Lung nodules in chest CT: the Slicer module. Slicer runs this file at its start, so it imports little."""

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

# Installed, the library lies beside this file. In a source checkout it lies one folder up.
CHECKOUT = Path(__file__).resolve().parents[1]
if (CHECKOUT / "lungseg").is_dir() and str(CHECKOUT) not in sys.path:
    sys.path.insert(0, str(CHECKOUT))

from lungseg.mrml.module import Module, Sample, SampleReader, VolumeMenu  # noqa: E402
from lungseg.mrml.panel import ModuleWidget  # noqa: E402

EFFECT_FILE = Path(__file__).parent / "LungNoduleSegLib" / "SegmentEditorLungLesion" / "LungLesionEffect.py"


def _chest() -> Any:
    from lungseg.ct.phantom import chest_phantom

    return chest_phantom((1.0, 1.0, 1.25), mass=False).image


class LungNoduleSeg(Module):
    samples = (Sample("ChestWithNodules", "ChestWithNodules.png", _chest),)

    def __init__(self, parent: Any) -> None:
        helpText = _(
            "<p>Finds, outlines, measures and stages lung nodules and masses in chest CT. Press <b>Find nodules</b> "
            "and accept (Y) or reject (N) each candidate, or press <b>Add by click</b> and click in one. "
            "Then enter the reason for the scan: each guideline says what else it needs.</p>"
            "<p>The search misses some nodules. Suspicion predicts how radiologists would rate a nodule's look; it "
            "is not a probability of cancer and changes no category.</p>"
        )
        trainedOn = _("The networks were trained on the public LIDC-IDRI scans.")
        dependencies = ["Markups", "Plots", "Segmentations", "SegmentEditor", "Tables"]
        Module.__init__(self, parent, helpText, trainedOn, dependencies)
        parent.title = _("LungNoduleSeg")
        slicer.app.connect("startupCompleted()", self.registerEditorEffect)

    def registerEditorEffect(self) -> None:
        import qSlicerSegmentationsEditorEffectsPythonQt as effects

        effect = effects.qSlicerSegmentEditorScriptedEffect(None)
        effect.setPythonSource(EFFECT_FILE.as_posix())
        effect.self().register()


class LungNoduleSegFileReader(SampleReader):
    module = LungNoduleSeg


class LungNoduleSegSubjectHierarchyPlugin(VolumeMenu):
    moduleName, text, takesRadiographs = "LungNoduleSeg", _("Find nodules"), False


class LungNoduleSegWidget(ModuleWidget):
    def createLogic(self) -> Any:
        from LungNoduleSegLib.Logic import LungNoduleSegLogic

        return LungNoduleSegLogic()

    def sectionClasses(self) -> Any:
        from LungNoduleSegLib.AirwaysSection import AirwaysSection
        from LungNoduleSegLib.BreathingSection import BreathingSection
        from LungNoduleSegLib.CohortSection import NoduleCohortSection, NoduleReviewSection
        from LungNoduleSegLib.CompareSection import CompareSection
        from LungNoduleSegLib.FindSection import FindSection
        from LungNoduleSegLib.MethodsSection import NoduleMethodsSection
        from LungNoduleSegLib.NodulesSection import NodulesSection
        from LungNoduleSegLib.PlanningSection import PlanningSection
        from LungNoduleSegLib.ReportSection import ReportSection
        from LungNoduleSegLib.ScanSection import ScanSection
        from LungNoduleSegLib.StagingSection import StagingSection
        from LungNoduleSegLib.SurgerySection import SurgerySection

        return [
            ScanSection,
            FindSection,
            NodulesSection,
            CompareSection,
            StagingSection,
            PlanningSection,
            BreathingSection,
            AirwaysSection,
            SurgerySection,
            ReportSection,
            NoduleMethodsSection,
            NoduleCohortSection,
            NoduleReviewSection,
        ]

    def outlineAt(self, volume: Any, pointLps: Any) -> None:
        """Choose a CT and outline the lesion at a point, as LungASMSeg offers for a mass."""
        from LungNoduleSegLib.NodulesSection import NodulesSection
        from LungNoduleSegLib.ScanSection import ScanSection

        if not self.busy:
            self.section(ScanSection).startOn(volume)
            self.section(ScanSection).show()
            self.section(NodulesSection).open()
            self.section(NodulesSection).add(pointLps)


class LungNoduleSegTest(ScriptedLoadableModuleTest):
    """Runs offline, on a generated chest."""

    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def runTest(self) -> None:
        self.setUp()
        self.test_noduleIsFoundMeasuredAndStaged()

    def test_noduleIsFoundMeasuredAndStaged(self) -> None:
        import math

        from LungNoduleSegLib.Logic import LungNoduleSegLogic

        from lungseg.ct.phantom import chest_phantom
        from lungseg.mrml.images import volume_from_image
        from lungseg.mrml.views import jump_to, show_ct

        self.delayDisplay("Searching a generated chest")
        phantom, logic = chest_phantom(mass=False), LungNoduleSegLogic()
        truth, volume = phantom.nodules[0], volume_from_image(phantom.image, "Phantom")
        show_ct(volume)
        nearest = min(logic.findCandidates(volume), key=lambda each: math.dist(each.pointLps, truth.centre_lps))
        self.assertLess(math.dist(nearest.pointLps, truth.centre_lps), truth.diameter_mm / 2)

        logic.acceptCandidate(volume, nearest.rank)
        logic.updateDisplay(volume)
        jump_to(truth.centre_lps)
        (row,) = logic.findings(volume).rows
        self.assertAlmostEqual(row["mean_diameter_mm"], truth.diameter_mm, delta=2.0)
        self.assertEqual(row["clinical_t"], "cT1b if a lung cancer")
        logic.enterPatient(volume, setting="first-screening")
        self.assertEqual(logic.findings(volume).rows[0]["lung_rads"], "4A")
        self.delayDisplay("Test passed")


def __getattr__(name: str) -> Any:
    """Lets scripts write ``from LungNoduleSeg import LungNoduleSegLogic``, as for any other module."""
    if name != "LungNoduleSegLogic":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from LungNoduleSegLib.Logic import LungNoduleSegLogic

    return LungNoduleSegLogic
