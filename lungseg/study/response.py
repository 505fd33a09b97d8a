"""A study's response by RECIST 1.1, from the histories of its lesions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lungseg.guidelines import NoduleFacts, Verdict, recist
from lungseg.guidelines.nodes import ENLARGED_MM
from lungseg.guidelines.nodule import rounded
from lungseg.guidelines.verdict import not_applicable
from lungseg.study.history import GONE, History, Visit
from lungseg.study.lymph_nodes import LymphNode, counterparts
from lungseg.study.state import StudyState


@dataclass(frozen=True, eq=False)
class _Course:
    name: str
    uid: str
    visits: tuple[Visit, ...]
    facts: NoduleFacts
    history: History
    is_reviewed: bool

    def long_axis_mm(self, index: int) -> float | None:
        """Return its size at a visit counted from the last, which is -1. Its first visit stands for any before."""
        return self.visits[max(index, -len(self.visits))].long_axis_mm

    def is_new_at(self, index: int) -> bool:
        """Tell whether it is there now, and the scan at this index showed nothing that it came from."""
        is_piece = self.history.is_fragment or self.history.split_from
        return bool(self.visits[-1].sizes) and self.long_axis_mm(index) == 0 and not is_piece


def has_targets(state: StudyState) -> bool:
    return any(each.facts.recist_target for each in _courses(state)) or bool(_node_targets(state))


def response_of(state: StudyState) -> Verdict:
    """Return the response since the first visit that has all the lesions marked as targets.

    The fragments of a target are added to it.
    A lesion that comes back is new only if all targets had gone, since it may otherwise just have been hard to see.
    """
    if state.repeats_earlier_scan:
        return not_applicable(recist.SYSTEM, "the earlier scan is the same scan as this one")
    courses = _courses(state)
    marked = [each for each in courses if each.facts.recist_target]
    fragments = [piece for each in marked for piece in _fragments(each, courses)]
    marked = [each for each in marked if each not in fragments]
    nodes = _node_targets(state)
    count = min([*(len(each.visits) for each in marked), *(len(each.diameters_mm) for each in nodes)], default=0)
    while count > 2 and not (
        all(each.visits[-count].sizes for each in marked) and all(each.diameters_mm[-count] for each in nodes)
    ):
        count -= 1
    fragments = [each for each in fragments if each.long_axis_mm(-count) == 0 and not each.facts.is_no_tumour]
    pieces = {e: [e, *(part for part in _fragments(e, fragments) if part.is_reviewed)] for e in marked}
    measured = [piece for each in pieces.values() for piece in each]
    targets = [recist.Target(e.name, _diameters_mm(own, measured, count)) for e, own in pieces.items()]
    targets += [replace(each, diameters_mm=each.diameters_mm[-count:]) for each in nodes]
    others = [e for e in courses if e not in measured and e.history.status != GONE and not e.facts.is_no_tumour]
    since = -2 if count > 1 and all(each.is_clear_at(-2) for each in targets) else -count
    new = [each for each in others if each.is_new_at(-count) or each.is_new_at(since)]
    days = [None if e.days_before is None else -e.days_before for e in (marked[0].visits[-count:] if marked else ())]
    if not marked and state.earlier_nodes:
        past = max(state.earlier_nodes, key=lambda each: len(each.days_before))
        days = [each and -each for each in (*past.days_before, 0.0)[-count:]]
    enlarged = [each for each in state.involved_nodes if each.short_axis_mm >= ENLARGED_MM]
    others_remain = any(e.is_reviewed for e in others) or bool(enlarged)
    verdict = recist.recist(targets, new=[e.name for e in new if e.is_reviewed], others_remain=others_remain, days=days)
    matched = counterparts(state.earlier_nodes, state.lymph_nodes)
    known = [
        e for i, e in matched.items() if any((mm or 0) >= ENLARGED_MM for mm in state.earlier_nodes[i].short_axes_mm)
    ]
    new_nodes = [] if verdict.value == recist.PROGRESSIVE else [each for each in enlarged if each not in known]
    present = [each for each in fragments if each.visits[-1].sizes]
    notes: dict[str, Sequence[_Course | LymphNode]] = {
        "The sum includes these fragments": [each for each in present if each in measured],
        "These may be fragments of a target, and count once they are accepted": [
            e for e in present if e not in measured
        ],
        "These have merged with a lesion that is no target": [e for e in measured if _is_absorbed(e, measured)],
        "It is progression if these new ones are real": [] if verdict.value == recist.PROGRESSIVE else new,
        "It is progression if these nodes were of normal size at the baseline": new_nodes,
    }
    said = [f"{text}: {', '.join(each.name for each in named)}." for text, named in notes.items() if named]
    return replace(verdict, reason=" ".join([verdict.reason, *said])) if verdict.value else verdict


def _node_targets(state: StudyState) -> list[recist.Target]:
    """Return the lymph nodes that are marked at this visit or an earlier one, each with all its short axes."""
    matched, targets = counterparts(state.earlier_nodes, state.lymph_nodes), []
    for index, past in enumerate(state.earlier_nodes):
        now = matched.get(index)
        if now.recist_target if now and now.recist_target is not None else past.recist_target:
            sizes_mm = (*past.short_axes_mm, now.short_axis_mm if now else None)
            targets.append(recist.Target((now or past).name, sizes_mm, is_node=True))
    unmatched = (each for each in state.lymph_nodes if each.recist_target and each not in matched.values())
    return [*targets, *(recist.Target(each.name, (None, each.short_axis_mm), is_node=True) for each in unmatched)]


def _fragments(lesion: _Course, courses: Sequence[_Course]) -> list[_Course]:
    """Return the pieces that have split from a lesion, and from those pieces in turn."""
    found = [lesion]
    for parent in found:
        found += [
            each for each in courses if parent.uid and each.history.split_from == parent.uid and each not in found
        ]
    return found[1:]


def _is_absorbed(piece: _Course, measured: Sequence[_Course]) -> bool:
    """Tell whether it has merged with a lesion outside the sum. It has then neither gone, nor a size of its own."""
    return bool(piece.history.merged_into) and piece.history.merged_into not in (each.uid for each in measured)


def _diameters_mm(pieces: Sequence[_Course], measured: Sequence[_Course], count: int) -> tuple[float | None, ...]:
    """Return the sum of a target's pieces at each of the last visits, or None where one cannot be measured."""
    sums: list[float | None] = []
    for index in range(-count, 0):
        sizes = [each.long_axis_mm(index) for each in pieces]
        has_merged = any(_is_absorbed(e, measured) and not any(v.sizes for v in e.visits[index:]) for e in pieces)
        sums.append(None if has_merged or None in sizes else sum(rounded(size or 0) for size in sizes))
    return tuple(sums)


def _courses(state: StudyState) -> list[_Course]:
    seen = [
        _Course(each.name, each.tracking_uid, past.until_now(each.result), state.facts_of(each), past, is_reviewed)
        for each in state.outlined
        if (past := each.history)
        for is_reviewed in [each.is_reviewed or bool(past.was_reviewed)]
    ]
    lost = (_Course(e.name, e.tracking_uid, e.until_now(), e.facts, e, e.was_reviewed is not False) for e in state.lost)
    return [*seen, *lost]
