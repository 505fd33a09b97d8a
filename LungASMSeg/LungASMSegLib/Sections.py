"""The sections of the panel, in the order of their tabs."""

from LungASMSegLib.AnatomySection import AnatomySection
from LungASMSegLib.CohortSection import LungCohortSection, LungReviewSection
from LungASMSegLib.CorrectionSection import CorrectionSection
from LungASMSegLib.LobesSection import LobesSection
from LungASMSegLib.LungsSection import LungsSection
from LungASMSegLib.MethodsSection import LungMethodsSection
from LungASMSegLib.ModelSection import ModelSection
from LungASMSegLib.RadiographSection import RadiographSection
from LungASMSegLib.SegmentingSection import ImageSection
from LungASMSegLib.TrainingSection import TrainingSection
from lungseg.mrml.export_section import ExportSection

SECTIONS = [
    ImageSection,
    LungsSection,
    CorrectionSection,
    LobesSection,
    AnatomySection,
    RadiographSection,
    ExportSection,
    LungMethodsSection,
    TrainingSection,
    ModelSection,
    LungCohortSection,
    LungReviewSection,
]
