"""What the image suggests for a stage. A proposal counts for nothing until the user confirms it."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from lungseg.ct.lobes.anatomy import in_words
from lungseg.guidelines import tnm
from lungseg.guidelines.entries import INVASIONS
from lungseg.guidelines.lung_rads import SCREENINGS
from lungseg.guidelines.nodes import STATIONS, n_of_station
from lungseg.imaging.grid import Point
from lungseg.staging.contacts import TUBES, Contact, Surroundings
from lungseg.staging.pleura import EFFUSIONS
from lungseg.study.lymph_nodes import counterparts
from lungseg.study.parts.chest import known_surroundings, vessel_words
from lungseg.study.parts.organs import pleura_words
from lungseg.study.state import LesionRecord, StudyState
from lungseg.terminology import SEGMENTS

SAME_CANCER = "same-cancer"
_MOST_OPEN_NODULES = 3
"""For each of T3, T4 and M1a, only the largest are offered. One is enough for the stage."""
_SAME_NODE_MM = 5.0
"""The centres of two enlarged nodes lie at least twice as far apart."""


class _Descriptor(NamedTuple):
    invasion: str
    least_mm: float = 0.0
    least_degrees: float = 0.0


# A contact of up to 30 mm with the wall or the mediastinum, or of under 90 degrees with a vessel, seldom is invasion.
# For the others, the least length only keeps out a touch at one point.
_DESCRIPTORS = {
    "aorta": _Descriptor("great-vessels", 10, 90),
    "vena_cava": _Descriptor("great-vessels", 10, 90),
    "pulmonary_artery": _Descriptor("great-vessels", 10, 90),
    "carina": _Descriptor("trachea"),
    "trachea": _Descriptor("trachea", 15),
    "oesophagus": _Descriptor("oesophagus", 15, 90),
    "vertebrae": _Descriptor("vertebra", 20),
    "diaphragm": _Descriptor("diaphragm", 30),
    "mediastinum": _Descriptor("mediastinum", 30),
    "heart": _Descriptor("pericardium", 30),
    "chest_wall": _Descriptor("chest-wall", 30),
    "main_bronchus": _Descriptor("main-bronchus", 10),
    "pleura": _Descriptor("visceral-pleura", 10),
}
_CONDITIONS = {
    "pulmonary_artery": "if its trunk or its part within the pericardium is invaded",
    "heart": "if the pericardium is invaded",
    "pleura": "if the visceral pleura is invaded",
}


@dataclass(frozen=True)
class Proposal:
    key: str
    """Names it in ``Study.answer``."""
    category: Literal["T", "N", "M", "S"]
    """The part of TNM that it bears on, or the modifier S of Lung-RADS."""
    text: str
    point_lps: Point
    """Where to look."""
    answer: bool | None = None
    """None while it is open."""


def proposals(state: StudyState) -> list[Proposal]:
    """Return those of the results that the study holds, in the order T, N, M and S. This reads no voxel."""
    found = [*_nodes(state), *_earlier_targets(state)]
    if is_staging(state):
        main = state.main_tumour
        tumours = (each for each in state.accepted if each is main or each.facts.role == "primary")
        found += [each for tumour in tumours for each in _invasions(state, tumour)]
        found += [*(_other_nodules(state, main) if main else ()), *_effusions(state)]
    if state.known_patient.setting in SCREENINGS and (vessels := state.great_vessels):
        for name in filter(vessels.dilation, vessels.diameters):
            text = f"{vessel_words(vessels, name)}: Lung-RADS S if significant"
            found.append(Proposal(name, "S", text, vessels.diameters[name].centre_lps, state.answers.get(name)))
    found += _outlived(state, {each.key for each in found})
    return sorted(found, key=lambda each: "TNMS".index(each.category))


def is_staging(state: StudyState) -> bool:
    """Tell whether the scan is read as a cancer's. Under another reason, a lesion must be entered as a primary."""
    setting, main = state.known_patient.setting, state.main_tumour
    is_asked = setting in (None, "staging") or bool(main and main.facts.role)
    return setting == "staging" or (is_asked and ("surroundings" in state.bases or bool(state.lymph_nodes)))


def contact_words(name: str, contact: Contact) -> str:
    arc = f" and {round(contact.arc_degrees, -1):.0f} degrees" * (name in TUBES and contact.arc_degrees >= 10)
    return f"the {in_words(name)}" + f" over {contact.length_mm:.0f} mm{arc}" * (contact.length_mm >= 1)


def node_words(station: str | None, short_axis_mm: float) -> str:
    place = f"station {station} ({STATIONS[station]})" if station else "no station"
    return f"{place}, short axis {short_axis_mm:.1f} mm"


def _outlived(state: StudyState, offered: set[str]) -> Iterator[Proposal]:
    """Yield what was confirmed and is no longer suggested. It still counts, so the user must be able to deny it."""
    for key in (each for each, answer in state.answers.items() if answer and each not in offered):
        subject, _, invasion = key.partition(":")
        lesion = state.lesion_with(subject) if invasion else state.main_tumour
        if lesion is None or lesion.result is None:
            continue
        point = lesion.measurements.centre_lps
        if invasion in INVASIONS:
            yield Proposal(key, "T", f"{state.names[subject]}: {': '.join(INVASIONS[invasion])}", point, True)
        elif key in EFFUSIONS:
            yield Proposal(key, "M", f"{SEGMENTS[key].name}: M1a if malignant", point, True)
        else:
            yield Proposal(key, "S", f"{in_words(key).capitalize()}: Lung-RADS S if significant", point, True)


def _invasions(state: StudyState, lesion: LesionRecord) -> Iterator[Proposal]:
    """A descriptor of T2 is left out for a tumour that is T2 by its size."""
    near, sizes = known_surroundings(state, lesion) or Surroundings(), lesion.measurements
    reasons: dict[str, list[tuple[str, Contact, str]]] = {}
    for name, descriptor in _DESCRIPTORS.items():
        contact = near.contacts.get(name)
        if contact and contact.length_mm >= descriptor.least_mm and contact.arc_degrees >= descriptor.least_degrees:
            reason = f"abuts {contact_words(name, contact)}", contact, _CONDITIONS.get(name, "if invaded")
            reasons.setdefault(descriptor.invasion, []).append(reason)
    if near.crossed_lobe:
        text = f"crosses the fissure into the {in_words(near.crossed_lobe)} lobe"
        reasons["adjacent-lobe"] = [(text, near.contacts["fissure"], "if so")]
    for invasion, said in reasons.items():
        key, category = f"{lesion.key}:{invasion}", INVASIONS[invasion][1]
        if category != "T2a" or sizes.solid_longest_diameter_mm <= tnm.UP_TO_MM["T1c"] or key in state.answers:
            what = ", and ".join(text for text, _, _ in said)
            text = f"{state.names[lesion.key]} {what}: {category} {said[0][2]}"
            answer = True if lesion.facts.invasion == invasion else state.answers.get(key)
            yield Proposal(key, "T", text, said[0][1].point_lps, answer)


def _other_nodules(state: StudyState, main: LesionRecord) -> Iterator[Proposal]:
    """An open proposal is named in the impression, so a candidate must be accepted or sure before it is offered."""
    others = [(e, e.measurements) for e in state.outlined if e is not main and not e.is_weak]
    offered, lobe = Counter[str](), main.measurements.lobe
    for other, sizes in sorted(others, key=lambda each: -each[1].mean_diameter_mm):
        key, is_same = f"{other.key}:{SAME_CANCER}", other.facts.role == SAME_CANCER
        if not is_same and (other.facts.role or other.facts.is_no_tumour or not other.is_sure):
            continue
        if other.side and main.side and other.side != main.side:
            where, category = "the other lung", "M1a"
        elif lobe and sizes.lobe:
            where, category = ("the same lobe", "T3") if sizes.lobe == lobe else ("another lobe of that lung", "T4")
        else:
            where, category = "the same lung", "T3 or T4"
        answer = True if is_same else state.answers.get(key)
        offered[category] += not is_same
        if answer is not None or offered[category] <= _MOST_OPEN_NODULES:
            name = f"{state.names[other.key]} of {sizes.mean_diameter_mm:.0f} mm"
            text = f"{name} lies in {where}: {category} if it is the same cancer"
            yield Proposal(key, "M" if category == "M1a" else "T", text, sizes.centre_lps, answer)


def _nodes(state: StudyState) -> Iterator[Proposal]:
    side, counts = state.main_tumour.side if state.main_tumour else None, Counter[str]()
    for each in state.node_candidates or ():
        counts[each.station] += 1
        key = f"node:{each.station}" + f"-{counts[each.station]}" * (counts[each.station] > 1)
        if not any(lesion.holds(each.centre_lps) for lesion in state.accepted):
            n = side and is_staging(state) and f": {n_of_station(each.station, each.side, side)} if involved"
            text = f"Node at {node_words(each.station, each.short_axis_mm)}{n or ''}"
            yield Proposal(key, "N", text, each.point_lps, _node_answer(state, each.point_lps))


def _earlier_targets(state: StudyState) -> Iterator[Proposal]:
    matched = counterparts(state.earlier_nodes, state.lymph_nodes)
    for index, each in enumerate(state.earlier_nodes):
        if each.recist_target and index not in matched:
            text = f"{each.name} was a RECIST target at the earlier visit: measure it here"
            yield Proposal(f"node:earlier-{index + 1}", "N", text, each.place_lps, _node_answer(state, each.place_lps))


def _node_answer(state: StudyState, point_lps: Point) -> bool | None:
    if node := state.node_at(point_lps):
        return node.is_involved
    return False if any(is_same_node(point_lps, each) for each in state.dismissed_nodes) else None


def is_same_node(one_lps: Point, other_lps: Point) -> bool:
    return math.dist(one_lps, other_lps) < _SAME_NODE_MM


def _effusions(state: StudyState) -> Iterator[Proposal]:
    if pleura := state.pleura:
        for key in (each for each in EFFUSIONS if each in pleura.masks):
            text = f"{pleura_words(pleura, key)}: M1a if malignant"
            yield Proposal(key, "M", text, pleura.middles_lps[key], state.answers.get(key))
