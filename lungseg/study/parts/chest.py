"""The map of the chest, and what is measured on it: the lesions' contacts, the great vessels and enlarged nodes."""

from collections.abc import Mapping
from dataclasses import replace

from lungseg.ct.lobes.anatomy import in_words
from lungseg.notices import Notice
from lungseg.progress import Progress
from lungseg.staging.chest import map_chest
from lungseg.staging.contacts import Surroundings, surroundings_of
from lungseg.staging.great_vessels import DILATED_FROM_MM, GreatVessels, measure_great_vessels
from lungseg.staging.node_search import find_nodes
from lungseg.study.contribution import Contribution, KeyPicture, ReportSection, Row
from lungseg.study.part import Part
from lungseg.study.parts.lobes import LOBES
from lungseg.study.parts.lungs import LUNGS
from lungseg.study.parts.organs import ANATOMY, PLEURA
from lungseg.study.state import LesionRecord, Snapshot, StudyState

_VESSEL_PICTURE_MM = 100.0  # It shows a dilated vessel with its neighbours.


class Chest(Part):
    """It is quick to make and large, so no file stores it, and it is made only when another part requires it."""

    name, needs, requires = "chest", (LUNGS, LOBES, ANATOMY, PLEURA), (LUNGS, ANATOMY)
    is_repeated_unasked = False

    def compute(self, study: Snapshot, progress: Progress) -> StudyState:
        progress(0.0, "Mapping the chest")
        state = study.state
        pleural = list(state.pleura.masks.values()) if state.pleura else []
        chest = map_chest(study.image, LUNGS.result(state), ANATOMY.result(state), state.lobes, pleural)
        return replace(state, chest=chest)


CHEST = Chest()


class NodeSearch(Part):
    name, needs, requires = "node_candidates", (LUNGS, ANATOMY), (CHEST,)

    def compute(self, study: Snapshot, progress: Progress) -> StudyState:
        return replace(study.state, node_candidates=find_nodes(study.image, CHEST.result(study.state), progress))


class GreatVesselDiameters(Part):
    name, needs, requires = "great_vessels", (LUNGS, ANATOMY), (CHEST,)

    def compute(self, study: Snapshot, progress: Progress) -> StudyState:
        return replace(study.state, great_vessels=measure_great_vessels(study.image, CHEST.result(study.state)))

    def describe(self, state: StudyState, vessels: GreatVessels) -> Contribution:
        found = vessels.diameters
        texts = {name: vessel_words(vessels, name) for name in found}
        sizes_mm = dict.fromkeys(DILATED_FROM_MM) | {name: round(each.diameter_mm, 1) for name, each in found.items()}
        pictures = [
            KeyPicture(texts[name], each.centre_lps, _VESSEL_PICTURE_MM, (), each.ends_lps, each.rim_lps)
            for name, each in found.items()
        ]
        missing = " and the ".join(in_words(name) for name in DILATED_FROM_MM if name not in found)
        return Contribution(
            summary={f"{name}_diameter_mm": mm for name, mm in sizes_mm.items()},
            warnings=[Notice(f"The {missing} could not be measured.", "no-diameter")] if missing else [],
            sentences=[" ".join(f"{text}." for text in texts.values())] if found else [],
            conclusions=[
                f"{texts[name]}." for name in found if vessels.dilation(name) and state.answers.get(name, True)
            ],
            sections=[ReportSection("Great vessels, square to their axes", (), pictures)] if found else [],
        )


class LesionSurroundings(Part):
    """Each accepted lesion and each likely mass has them. A new outline is measured by itself."""

    name, needs, requires = "surroundings", CHEST.needs, (CHEST,)

    def is_stale(self, state: StudyState) -> bool:
        is_short = state.surroundings is not None and any(known_surroundings(state, e) is None for e in _wanted(state))
        return is_short or super().is_stale(state)

    def settled(self, state: StudyState) -> StudyState:
        return super().settled(state) if super().is_stale(state) else state

    def compute(self, study: Snapshot, progress: Progress) -> StudyState:
        state, found = study.state, {}
        for done, lesion in enumerate(lesions := _wanted(state)):
            progress(done / len(lesions), "Measuring distances")
            known = None if super().is_stale(state) else known_surroundings(state, lesion)
            found[_stamp(lesion)] = known or surroundings_of(lesion.outline.mask, study.image, CHEST.result(state))
        return replace(state, surroundings=found)

    def describe(self, state: StudyState, surroundings: Mapping[str, Surroundings]) -> Contribution:
        names = state.names
        rows = {names[each.key]: _row(near) for each in state.lesions if (near := known_surroundings(state, each))}
        return Contribution(rows=rows)


NODE_SEARCH, GREAT_VESSELS, SURROUNDINGS = NodeSearch(), GreatVesselDiameters(), LesionSurroundings()


def vessel_words(vessels: GreatVessels, name: str) -> str:
    why = vessels.dilation(name)
    return f"{in_words(name).capitalize()} {vessels.diameters[name].diameter_mm:.0f} mm{why and f' ({why})'}"


def known_surroundings(state: StudyState, lesion: LesionRecord) -> Surroundings | None:
    return state.surroundings.get(_stamp(lesion)) if state.surroundings and lesion.result else None


def _wanted(state: StudyState) -> list[LesionRecord]:
    return [each for each in state.outlined if each.is_reviewed or (each.kind == "mass" and not each.is_weak)]


def _stamp(lesion: LesionRecord) -> str:
    sizes = lesion.measurements
    return " ".join([lesion.key, *(f"{each:.2f}" for each in (sizes.volume_mm3, *sizes.centre_lps))])


def _row(near: Surroundings) -> Row:
    row = {f"distance_to_{name}_mm": mm and round(mm, 1) for name, mm in near.distances_mm.items()}
    for name, each in near.contacts.items():
        row |= {f"{name}_contact_mm": round(each.length_mm, 1), f"{name}_contact_degrees": round(each.arc_degrees)}
    return {**row, "crossed_lobe": near.crossed_lobe}
