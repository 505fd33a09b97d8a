"""The parts of a study. The exports, the commands and the scene loop over ``PARTS``."""

from dataclasses import replace
from typing import Any

from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.study.part import OrganPart, Part
from lungseg.study.parts.chest import CHEST, GREAT_VESSELS, NODE_SEARCH, SURROUNDINGS
from lungseg.study.parts.density import DENSITY
from lungseg.study.parts.follow_up import FOLLOW_UP
from lungseg.study.parts.lesions import LESIONS
from lungseg.study.parts.lobes import LOBES
from lungseg.study.parts.lungs import LUNGS
from lungseg.study.parts.lymph_nodes import LYMPH_NODES
from lungseg.study.parts.organs import AIRWAYS, ANATOMY, PLEURA, VESSELS
from lungseg.study.parts.own_segments import OWN_SEGMENTS
from lungseg.study.parts.risk_organs import CENTRALITY, RISK_ORGANS
from lungseg.study.parts.search import SEARCH
from lungseg.study.parts.stage import STAGE
from lungseg.study.parts.surgery import SURGERY
from lungseg.study.parts.targets import TARGETS
from lungseg.study.parts.verdicts import VERDICTS
from lungseg.study.state import Edit, StudyState

PARTS: tuple[Part, ...] = (
    LUNGS,
    LOBES,
    DENSITY,
    ANATOMY,
    AIRWAYS,
    VESSELS,
    LESIONS,
    SEARCH,
    VERDICTS,
    FOLLOW_UP,
    LYMPH_NODES,
    PLEURA,
    CHEST,
    SURROUNDINGS,
    NODE_SEARCH,
    STAGE,
    GREAT_VESSELS,
    RISK_ORGANS,
    CENTRALITY,
    TARGETS,
    SURGERY,
    OWN_SEGMENTS,
)
"""In the order of the tables. An organ comes after the organs that it needs."""
ORGANS = tuple(each for each in PARTS if isinstance(each, OrganPart))


def settled(state: StudyState) -> StudyState:
    """Return a state that has just been changed, without the results that no longer hold."""
    for part in PARTS:
        state = part.settled(state)
    return state


def on_grid(state: StudyState, old: Grid, new: Grid) -> StudyState:
    """Return the state with its masks on the same voxels in another order. That makes nothing stale."""

    def moved(mask: BoxMask | None) -> BoxMask | None:
        return mask and BoxMask.of(mask.to_image(old), new)

    def outline_moved(record: Any) -> Any:
        if record.result is None:
            return record
        return replace(record, result=replace(record.result, mask=BoxMask.of(record.result.mask, new).to_image(new)))

    organs: dict[str, Any] = {each.name: result.on_grid(new) for each in ORGANS if (result := each.result(state))}
    lesions, nodes = (tuple(map(outline_moved, each)) for each in (state.lesions, state.lymph_nodes))
    edits = {key: Edit(moved(each.painted), moved(each.erased)) for key, each in state.edits.items()}
    result = replace(state, lesions=lesions, lymph_nodes=nodes, edits=edits, **organs)
    for part in (each for each in PARTS if each.name in state.bases and not each.is_stale(state)):
        result = part.noted(result)
    return result
