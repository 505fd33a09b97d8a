"""The nodules and masses: their outlines, their measurements, and the side and lobe that each lies in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy.spatial import KDTree

from lungseg.ct.lobes.location import is_on_fissure, lobe_of
from lungseg.ct.result import LungResult
from lungseg.nodules.finder import KEPT_STEPS
from lungseg.nodules.measure import measure_outline, with_side
from lungseg.nodules.result import EDITED, SUSPICION_NOTE, LobePlace, NoduleResult
from lungseg.nodules.segment import outline_lesion
from lungseg.notices import OPERATOR, Notice
from lungseg.progress import Progress
from lungseg.study.contribution import AlgorithmType, Contribution, Row, Segment
from lungseg.study.part import Part
from lungseg.study.parts.lobes import LOBES
from lungseg.study.parts.lungs import LUNGS
from lungseg.study.parts.organs import ANATOMY
from lungseg.study.state import LesionRecord, Prompt, Snapshot, StudyState

NOT_REVIEWED = "Found automatically and not reviewed"


class Lesions(Part):
    """The outlines are the user's, and never go stale. Their sides and lobes follow the lungs at once."""

    name = "lesions"
    needs = (LUNGS, LOBES)

    def digest(self, state: StudyState) -> object:
        return [(e.key, e.name, e.is_reviewed, e.score, e.facts, _outline_digest(e.result)) for e in state.lesions]

    def settled(self, state: StudyState) -> StudyState:
        if not (state.lesions and self.is_stale(state)):
            return state
        return self.noted(replace(state, lesions=tuple(located(each, state) for each in state.lesions)))

    def refreshed(self, study: Snapshot, progress: Progress | None = None) -> StudyState:
        return self.settled(LOBES.refreshed(study, progress)) if study.state.lesions else study.state

    def contribution(self, study: Snapshot) -> Contribution:
        state, names = study.state, study.state.names
        measured = [(names[each.key], each, each.result) for each in state.lesions if each.result]
        segments = [
            Segment(
                each.kind,
                result.mask,
                name,
                result.measurements.side,
                label,
                origin(each),
                key=each.key,
                tracking_uid=each.tracking_uid,
            )
            for label, (name, each, result) in enumerate(measured, 1)
        ]
        claimed = [result.measurements.longest_diameter_mm for _, each, result in measured if not each.is_weak]
        is_looked_at = (
            state.lesions or state.search or state.patient.entered() or state.earlier_visit or not state.lungs
        )
        summary: Row = {"nodules": len(claimed), "largest_diameter_mm": round(max(claimed), 2) if claimed else None}
        return Contribution(
            segments=segments,
            last_label=len(segments),
            rows={names[each.key]: _row(each) for each in state.lesions},
            summary=summary if is_looked_at else {},
            warnings=list(_warnings(state)),
            method=", ".join(dict.fromkeys(result.method for _, _, result in measured)),
            model=", ".join(dict.fromkeys(result.model_name for _, _, result in measured)),
            settings={"suspicion": SUSPICION_NOTE} if measured else {},
        )


LESIONS = Lesions()


def outlined(
    study: Snapshot,
    prompt: Prompt,
    nodule_type: str | None = None,
    find_lungs: Callable[[Progress], LungResult | None] | None = None,
    progress: Progress | None = None,
) -> NoduleResult:
    """Return the outline of a prompt. Without lungs in the study, what may be a mass calls ``find_lungs``.

    The last outlines are kept, so accepting a candidate does not draw its preview again.
    """
    lungs, anatomy = study.state.lungs, study.state.anatomy
    key = prompt, nodule_type, lungs.digest if lungs else bool(find_lungs), ANATOMY.digest(study.state)
    known = {"lungs": lungs or find_lungs or (lambda _progress: None), "anatomy": anatomy, "progress": progress}
    options = vars(prompt) | known | {"nodule_type": nodule_type, "memo": study.memo}
    return study.memo.call(_outline, study.image, options, key=repr(key), kept=KEPT_STEPS)


def _outline(image: sitk.Image, options: dict[str, Any]) -> NoduleResult:
    return outline_lesion(image, **options)


def measured(study: Snapshot, mask: sitk.Image, nodule_type: str | None = None) -> NoduleResult:
    return measure_outline(study.image, mask, nodule_type=nodule_type)


def put(state: StudyState, lesion: LesionRecord) -> StudyState:
    """Return the state with a new or changed lesion, on its side and in its lobe."""
    return LESIONS.noted(LESIONS.settled(state).with_lesion(located(lesion, state)))


def located(lesion: LesionRecord, state: StudyState) -> LesionRecord:
    """Return a lesion with its side, and with the lobe that the user entered or else the one that it lies in."""
    if lesion.result is None:
        return lesion
    result, entered = with_side(lesion.result, state.lungs), state.facts_of(lesion).lobe
    mask, lobes = result.mask, state.lobes
    place = LobePlace(*lobe_of(mask, lobes), is_on_fissure(mask, lobes)) if lobes else LobePlace()
    place = replace(place, lobe=entered, note="") if entered else place
    before = lesion.result.measurements
    if (result.measurements.side, place) == (before.side, before.known_place):
        return lesion
    return replace(lesion, result=replace(result, measurements=replace(result.measurements, known_place=place)))


def origin(lesion: LesionRecord) -> AlgorithmType:
    """Tell how an outline came about, in DICOM's terms."""
    if lesion.prompt is None:
        return "semiautomatic" if lesion.is_automatic else "manual"
    return "automatic" if lesion.is_automatic and lesion.result and lesion.result.method != EDITED else "semiautomatic"


def overlap_warnings(lesions: Sequence[LesionRecord]) -> list[str]:
    """Return a warning for each two lesions of which one covers the other's centre."""
    outlined = [(each, each.result.measurements) for each in lesions if each.result]
    tree = KDTree(np.reshape([sizes.centre_lps for _, sizes in outlined], (-1, 3)))
    pairs = {
        (min(index, near), max(index, near))
        for index, (each, sizes) in enumerate(outlined)
        for near in tree.query_ball_point(sizes.centre_lps, sizes.longest_diameter_mm + 1)
        if near != index and each.holds(outlined[near][1].centre_lps)
    }
    return [
        Notice(
            f"{both} overlap. If they are one lesion, delete one of them.",
            "overlap",
            brief=f"{both} may be one lesion.",
        )
        for both in (" and ".join(outlined[index][0].name for index in pair) for pair in sorted(pairs))
    ]


def _outline_digest(result: NoduleResult | None) -> object:
    if result is None:
        return None
    sizes = result.measurements
    return sizes.centre_lps, sizes.volume_mm3, sizes.nodule_type, sizes.side, sizes.known_place, result.method


def _row(lesion: LesionRecord) -> Row:
    if (result := lesion.result) is None:
        return {}
    return result.measurements.as_row() | {
        "suspicion": round(result.suspicion, 2),
        "method": result.method,
        "looks_spiculated": result.looks_spiculated,
        "reviewed": lesion.is_reviewed,
    }


def _warnings(state: StudyState) -> Iterator[str]:
    """A weak candidate is no finding, so the reader is not warned of anything about it."""
    claimed, names = [each for each in state.lesions if not each.is_weak], state.names
    for each in (each for each in claimed if not each.result):
        yield Notice(f"{names[each.key]} is not measured: it has no outline.", "no-outline")
    yield from overlap_warnings(claimed)
    if unreviewed := ", ".join(names[each.key] for each in state.lesions if each.result and not each.is_reviewed):
        yield Notice(f"{NOT_REVIEWED}, so perhaps false: {unreviewed}.", "not-reviewed", OPERATOR)
    results = {names[each.key]: each.result for each in claimed if each.result}
    for warning in dict.fromkeys(warning for each in results.values() for warning in each.warnings):
        holders = [name for name, each in results.items() if warning in each.warnings]
        yield warning if len(holders) == len(results) else Notice.of(warning).about(*holders)
    for name, result in results.items():
        if note := result.measurements.lobe_note:
            yield Notice(note, "uncertain-lobe").about(name)
