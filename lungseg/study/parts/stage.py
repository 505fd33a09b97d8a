"""The sections of a staging report: the grounds for T, N and M, and what a chest CT cannot stage."""

from collections.abc import Iterator, Mapping, Sequence

from lungseg.ct.lobes.anatomy import in_words
from lungseg.guidelines import tnm
from lungseg.guidelines.entries import M_CATEGORIES, N_CATEGORIES
from lungseg.guidelines.nodes import n_of_station
from lungseg.study.contribution import Contribution, KeyPicture, ReportSection
from lungseg.study.lymph_nodes import LymphNode
from lungseg.study.part import Part
from lungseg.study.parts.chest import known_surroundings
from lungseg.study.proposals import Proposal, contact_words, is_staging, node_words, proposals
from lungseg.study.state import LesionRecord, StudyState

BEYOND_CT = (
    "Contact is not invasion, and CT does not show whether the pleura, the phrenic or recurrent nerve or the brachial "
    "plexus is invaded.",
    "Size does not tell whether a node is involved. That takes PET/CT or sampling.",
    "Whether an effusion is malignant takes cytology.",
    "The brain, the abdomen and most of the skeleton lie outside a chest CT, so it cannot establish M0. The liver, "
    "adrenals, bones, pericardium and neck were not searched, even where the scan shows them.",
)
_ANSWERS = {True: "Confirmed", False: "Not confirmed", None: "To check"}
_NEAR_MM = 20.0  # A farther structure does not bear on T, and would lengthen the sentence.
_LEAST_CONTACT_MM = 5.0  # A shorter contact is within the outlines' error.
_MOST_PICTURES = 8  # More would bury the first ones, which matter most.
_PICTURE_MM = {"T": 150.0, "N": 110.0, "M": 280.0}


class Stage(Part):
    """It holds the user's answers, and words what the other parts have found."""

    name = "answers"

    def describe(self, state: StudyState, answers: Mapping[str, bool]) -> Contribution:
        offered = proposals(state)
        is_looked_at = state.surroundings is not None or state.lymph_nodes or answers
        sections = {}
        for letter, title, lines in (("T", "tumour", _t), ("N", "lymph nodes", _n), ("M", "metastases", _m)):
            own = [each for each in offered if each.category == letter]
            sections[letter] = ReportSection(
                f"{letter}: {title}", list(lines(state, own)), _pictures(state, letter, own)
            )
        shown = [sections["N"]] if sections["N"].pictures else []
        if is_staging(state) and is_looked_at:
            shown = [*sections.values(), ReportSection("What this chest CT cannot stage", BEYOND_CT)]
        open_ones = [each for each in offered if each.answer is None]
        return Contribution(
            summary={"open_proposals": len(open_ones)} if is_looked_at else {},
            conclusions=list(_conclusions(state, open_ones)),
            sections=shown,
        )


STAGE = Stage()


def _conclusions(state: StudyState, open_ones: Sequence[Proposal]) -> Iterator[str]:
    if nodes := state.involved_nodes:
        stations = ", ".join(dict.fromkeys(each.result.station or "not known" for each in nodes))
        largest_mm = max(each.short_axis_mm for each in nodes)
        yield f"Lymph nodes taken as involved: station {stations}, with a short axis of up to {largest_mm} mm."
    if open_ones:
        shown = [each.text for letter in "TNMS" for each in [e for e in open_ones if e.category == letter][:1]]
        more = f"; and {len(open_ones) - len(shown)} more" * (len(open_ones) > len(shown))
        yield f"To check, and in no category until confirmed. {'; '.join(shown)}{more}."


def _lines(offered: Sequence[Proposal]) -> Iterator[str]:
    return (f"{_ANSWERS[e.answer]}: {e.text}" + f" [{e.key}]" * (e.answer is None) + "." for e in offered)


def _t(state: StudyState, offered: Sequence[Proposal]) -> Iterator[str]:
    main, names = state.main_tumour, state.names
    if main is None:
        yield "No tumour has been outlined or accepted, so there is no T."
    for lesion in (e for e in state.lesions if e is main or e.facts.role == "primary" or e.kind == "mass"):
        name = names[lesion.key]
        if (verdict := state.assessment and state.assessment.get(tnm.SYSTEM, name)) and verdict.value:
            yield f"{name}: {verdict.text}. {verdict.reason}"
        if text := neighbour_words(state, lesion):
            yield f"{text}."
    yield from _lines(offered)


def neighbour_words(state: StudyState, lesion: LesionRecord) -> str:
    if (near := known_surroundings(state, lesion)) is None:
        return ""
    contacts = {name: e for name, e in near.contacts.items() if e.length_mm >= _LEAST_CONTACT_MM or name == "carina"}
    if contacts.keys() & {"chest_wall", "diaphragm", "mediastinum"}:
        contacts.pop("pleura", None)
    close = {e: mm for e, mm in near.distances_mm.items() if mm and mm <= _NEAR_MM and e not in contacts}
    gaps = [f"{close[name]:.0f} mm from the {in_words(name)}" for name in sorted(close, key=close.__getitem__)]
    clauses = [
        f"abuts {', '.join(contact_words(*each) for each in contacts.items())}" if contacts else "",
        f"crosses the fissure into the {in_words(near.crossed_lobe)} lobe" if near.crossed_lobe else "",
        f"lies {', '.join(gaps)}" if gaps else "",
    ]
    said = "; it ".join(filter(None, clauses)) or f"lies over {_NEAR_MM:g} mm from each structure that was found"
    return f"{state.names[lesion.key]} {said}"


def _n(state: StudyState, offered: Sequence[Proposal]) -> Iterator[str]:
    main = state.main_tumour if is_staging(state) else None
    if main:
        n = state.facts_of(main).n_category
        source = "as entered by the reader" if n == main.facts.n_category else "by the nodes below"
        yield f"{N_CATEGORIES[n]}, {source}." if n else "N has not been confirmed."
    yield from (_node_line(each, main.side if main else None) for each in state.lymph_nodes)
    yield from _lines([each for each in offered if not each.answer])
    if state.node_candidates is None:
        yield "The mediastinum was not searched for nodes."
    elif not offered:
        yield "The search proposes no node from 10 mm. It misses some, above all in the hila and without contrast."


def _node_line(node: LymphNode, side: str | None) -> str:
    station = node.result.station
    n = f", {n_of_station(station, node.result.side, side)}" if station and side else ""
    why = "by its size" if node.involved is None else "as entered by the reader"
    verdict = f"involved {why}{n}" if node.is_involved else f"not involved {why}"
    return f"{node.name}: {node_words(station, node.short_axis_mm)}; {verdict}."


def _m(state: StudyState, offered: Sequence[Proposal]) -> Iterator[str]:
    if main := state.main_tumour:
        m, name = state.facts_of(main).m_category, state.names[main.key]
        t = state.assessment and state.assessment.get(tnm.SYSTEM, name)
        m = "M1a" if t and "M1a" in t.value and m in (None, "M0") else m
        source = "as entered by the reader" if m == main.facts.m_category else "by what is confirmed below"
        yield f"{M_CATEGORIES[m]}, {source}." if m else "M has not been confirmed."
    yield from _lines(offered)
    if unsure := [each for each in state.outlined if not (each.is_sure or each.is_weak)]:
        names = ", ".join(state.names[each.key] for each in unsure)
        yield f"These candidates may be false, and are proposed for T or M only once they are accepted: {names}."
    if state.pleura and not offered:
        yield (
            "No effusion was found." if unsure else "No effusion was found, and no nodule of the other lung is listed."
        )


def _pictures(state: StudyState, letter: str, offered: Sequence[Proposal]) -> list[KeyPicture]:
    """Show the tumour or the outlined nodes, and then the proposals that those do not show and nobody has denied."""
    width_mm, pictures = _PICTURE_MM[letter], []
    if letter == "T" and (main := state.main_tumour):
        pictures.append(KeyPicture(state.names[main.key], main.measurements.centre_lps, width_mm, (main.key,)))
    for node in state.lymph_nodes if letter == "N" else ():
        caption = f"{node.name}: {node_words(node.result.station, node.short_axis_mm)}"
        ends = node.result.measurements.short_axis_lps
        pictures.append(KeyPicture(caption, ends[0], width_mm, (node.key,), ends))
    for each in offered:
        if each.answer is None or (each.answer and letter != "N"):
            keys = (each.key.partition(":")[0],)
            pictures.append(KeyPicture(each.text, each.point_lps, width_mm, keys, is_marked=True))
    return pictures[:_MOST_PICTURES]
