"""The organs at risk that are made from other organs, and whether a tumour is central."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from lungseg.ct.lobes.anatomy import in_words
from lungseg.ct.result import LungResult
from lungseg.notices import Notice
from lungseg.planning.bronchial_tree import CENTRAL_WITHIN_MM, NO_TREE, TREE, missing_bronchi, proximal_tree
from lungseg.planning.chest_wall import WALLS, chest_walls
from lungseg.planning.margins import gap_mm
from lungseg.planning.result import Structures
from lungseg.progress import Progress
from lungseg.study.contribution import Contribution, Row
from lungseg.study.part import OrganPart, Part
from lungseg.study.parts.lungs import LUNGS
from lungseg.study.parts.organs import AIRWAYS, ANATOMY
from lungseg.study.state import Snapshot, StudyState
from lungseg.study.tumours import tumours_digest, tumours_of
from lungseg.threads import both


class RiskOrgans(OrganPart):
    name, result_type, needs = "risk_organs", Structures, (LUNGS, ANATOMY, AIRWAYS)
    labels: ClassVar = dict.fromkeys((*WALLS.values(), TREE), 0)

    def given(self, state: StudyState) -> object:
        return state.missing_lobes

    def find(self, study: Snapshot, lungs: LungResult, progress: Progress) -> Structures | None:
        anatomy, airways = study.state.anatomy, study.state.airways
        if anatomy is None:
            return None
        progress(0.0, "Drawing the chest wall and the bronchial tree")
        masks, tree = both(lambda: chest_walls(lungs, anatomy), lambda: airways and proximal_tree(airways))
        warnings = [] if tree else [NO_TREE]
        if airways and tree and (lobes := missing_bronchi(airways, study.state.missing_lobes)):
            text = f"The proximal bronchial tree lacks the bronchus of these lobes: {in_words(', '.join(lobes))}."
            text += " A tumour beside one of them is central."
            warnings.append(Notice(f"{text} Paint what is missing.", "missing-bronchi", brief=text))
        return Structures(lungs.grid, masks | ({TREE: tree} if tree else {}), tuple(warnings))

    def describe(self, state: StudyState, organs: Structures) -> Contribution:
        """The user may have painted a tree that was not found."""
        said = super().describe(state, organs)
        return replace(
            said, summary={}, warnings=[e for e in said.warnings if e != NO_TREE or TREE not in organs.masks]
        )


RISK_ORGANS = RiskOrgans()


class Centrality(Part):
    """The distance from each primary tumour to the proximal bronchial tree, by the tumour's key."""

    name, needs = "tree_distances_mm", (RISK_ORGANS,)

    def given(self, state: StudyState) -> object:
        return tumours_digest(state)

    def compute(self, study: Snapshot, progress: Progress) -> StudyState:
        organs, distances_mm = study.state.risk_organs, {}
        if organs and TREE in organs.masks:
            masks = {each.key: each.on(organs.grid) for each in tumours_of(study.state) if not each.is_node}
            distances_mm = {key: round(gap_mm(e, organs.masks[TREE], organs.grid), 1) for key, e in masks.items() if e}
        return replace(study.state, tree_distances_mm=distances_mm)

    def describe(self, state: StudyState, known: Mapping[str, float]) -> Contribution:
        distances_mm = {each.name: known[each.key] for each in tumours_of(state) if each.key in known}
        rows: dict[str, Row] = {
            name: {"central": mm <= CENTRAL_WITHIN_MM, "bronchial_tree_distance_mm": mm}
            for name, mm in distances_mm.items()
        }
        return Contribution(rows=rows, sentences=[_sentence(*each) for each in distances_mm.items()])


CENTRALITY = Centrality()


def _sentence(name: str, distance_mm: float) -> str:
    if not distance_mm:
        return f"{name} is central: it touches the proximal bronchial tree."
    kind = "central" if distance_mm <= CENTRAL_WITHIN_MM else "peripheral"
    return f"{name} is {kind}: it lies {distance_mm:.1f} mm from the proximal bronchial tree."
