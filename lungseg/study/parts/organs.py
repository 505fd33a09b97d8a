"""The organs that are found beside the lungs: the anatomy, the airways, the vessels, and fluid or air in the pleura."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from lungseg.airways import network as airway_network
from lungseg.airways.branches import branches_within
from lungseg.airways.path import AirwayPath, path_to
from lungseg.airways.result import AIRWAY_TREE, AirwayResult
from lungseg.airways.segment import segment_airways
from lungseg.airways.vessels import LUNG_VESSELS, VesselResult, segment_vessels
from lungseg.anatomy.network import NETWORK_NAME
from lungseg.anatomy.result import NAMES, AnatomyResult
from lungseg.anatomy.segment import anatomy_with
from lungseg.ct.result import LungResult
from lungseg.progress import Progress
from lungseg.staging.pleura import EFFUSIONS, PNEUMOTHORACES, PleuraResult, find_pleura
from lungseg.study.contribution import Contribution, rounded_row
from lungseg.study.part import OrganPart
from lungseg.study.parts.lungs import LUNGS
from lungseg.study.state import Edit, LesionRecord, Snapshot, StudyState
from lungseg.terminology import BODY, SEGMENTS


class Anatomy(OrganPart):
    name, result_type, needs = "anatomy", AnatomyResult, (LUNGS,)
    labels: ClassVar = {key: 0 if key == BODY else label for label, key in enumerate(NAMES, 1)}

    def find(self, study: Snapshot, lungs: LungResult, progress: Progress) -> AnatomyResult:
        return anatomy_with(study.image, lungs, study.memo, progress)

    def describe(self, state: StudyState, anatomy: AnatomyResult) -> Contribution:
        return replace(super().describe(state, anatomy), method=anatomy.method, model=NETWORK_NAME)


class Airways(OrganPart):
    name, result_type, needs = "airways", AirwayResult, (LUNGS,)
    labels: ClassVar = {AIRWAY_TREE: 1}

    def find(self, study: Snapshot, lungs: LungResult, progress: Progress) -> AirwayResult:
        return segment_airways(study.image, lungs, progress=progress)

    def edited(self, study: Snapshot, result: AirwayResult, edits: Mapping[str, Edit]) -> AirwayResult:
        """A branch that the user has erased is gone with all beyond it, so that no path leads through it."""
        result = super().edited(study, result, edits)
        return replace(result, branches=branches_within(result.branches, result.masks.get(AIRWAY_TREE), result.grid))

    def describe(self, state: StudyState, airways: AirwayResult) -> Contribution:
        summary = {
            "airway_tree_ml": round(airways.volume_ml, 2),
            "airway_length_mm": round(airways.length_mm),
            "airway_branches": len(airways.branches),
            "airway_generations": max((each.generation for each in airways.branches), default=0),
        }
        said = super().describe(state, airways)
        return replace(said, summary=summary, method=airways.method, model=airway_network.NETWORK_NAME)


class Vessels(OrganPart):
    name, result_type, needs = "vessels", VesselResult, (LUNGS,)
    labels: ClassVar = {LUNG_VESSELS: 1}

    def find(self, study: Snapshot, lungs: LungResult, progress: Progress) -> VesselResult:
        return segment_vessels(study.image, lungs, progress=progress)

    def describe(self, state: StudyState, vessels: VesselResult) -> Contribution:
        volumes_ml = {"lung": vessels.volume_ml} | (vessels.volumes_by_lobe_ml(state.lobes) if state.lobes else {})
        summary = rounded_row({f"{key}_vessels_ml": ml for key, ml in volumes_ml.items()})
        return replace(super().describe(state, vessels), summary=summary, method=vessels.method)


ANATOMY, AIRWAYS, VESSELS = Anatomy(), Airways(), Vessels()


class Pleura(OrganPart):
    name, result_type = "pleura", PleuraResult
    needs = requires = (LUNGS, ANATOMY)
    labels: ClassVar = {key: label for label, key in enumerate((*EFFUSIONS, *PNEUMOTHORACES), 1)}

    def find(self, study: Snapshot, lungs: LungResult, progress: Progress) -> PleuraResult:
        progress(0.0, "Looking at the pleura")
        return find_pleura(study.image, lungs, ANATOMY.result(study.state))

    def describe(self, state: StudyState, pleura: PleuraResult) -> Contribution:
        said = super().describe(state, pleura)
        if not pleura.masks:
            return replace(said, last_label=0, sentences=["Pleura: no effusion or pneumothorax was found."])
        text = "; ".join(pleura_words(pleura, key).lower() for key in pleura.masks)
        caveat = "" if pleura.masks.keys() <= state.edits.keys() else ", found automatically"
        return replace(said, sentences=[f"Pleura: {text}."], conclusions=[f"{text.capitalize()}{caveat}."])


PLEURA = Pleura()


def pleura_words(pleura: PleuraResult, key: str) -> str:
    return f"{SEGMENTS[key].name} of about {round(pleura.volumes_ml[key], -1):.0f} ml"


def path_of(airways: AirwayResult, lesion: LesionRecord) -> AirwayPath:
    return path_to(airways, lesion.outline.mask, lesion.facts.lobe or lesion.measurements.lobe)
