"""The lymph nodes that the user has outlined or confirmed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lungseg.imaging.grid import as_point
from lungseg.notices import Notice
from lungseg.study.contribution import Contribution, Row, Segment, rounded_row, unique_name
from lungseg.study.history import aged
from lungseg.study.lymph_nodes import EarlierNode, LymphNode, counterparts
from lungseg.study.part import Part
from lungseg.study.state import StudyState

_NO_STATION = Notice(
    "The scan does not show the carina, so the node has no station and does not count for N. Enter its station.",
    "no-station",
    brief="A node without a station does not count for N.",
)


class LymphNodes(Part):
    """The outlines are the user's, and never go stale. What earlier visits showed follows the comparison at once."""

    name = "lymph_nodes"

    def digest(self, state: StudyState) -> object:
        return [(e.name, e.result.measurements, e.result.station, e.is_involved) for e in state.lymph_nodes]

    def settled(self, state: StudyState) -> StudyState:
        if state.earlier_visit and not state.prior:
            return state
        earlier = tuple(_earlier_nodes(state))
        return state if earlier == state.earlier_nodes else replace(state, earlier_nodes=earlier)

    def describe(self, state: StudyState, nodes: Sequence[LymphNode]) -> Contribution:
        segments, rows, warnings = list[Segment](), dict[str, Row](), list[str]()
        pasts = {e: state.earlier_nodes[i] for i, e in counterparts(state.earlier_nodes, nodes).items()}
        for label, node in enumerate(nodes, 1):
            name, result = unique_name(node.name, [*state.names.values(), *rows]), node.result
            segments.append(Segment(node.kind, result.mask, name, result.side, label, "semiautomatic", key=node.key))
            rows[name] = _row(node, pasts.get(node))
            notes = [*result.warnings, *[_NO_STATION] * (result.station is None)]
            warnings += [Notice.of(each).about(name) for each in notes]
        summary = {"involved_nodes": len(state.involved_nodes)} if segments else {}
        return Contribution(segments=segments, last_label=len(segments), rows=rows, summary=summary, warnings=warnings)


LYMPH_NODES = LymphNodes()


def _row(node: LymphNode, past: EarlierNode | None) -> Row:
    sizes = node.result.measurements
    row = {name: getattr(sizes, name) for name in ("volume_mm3", "long_axis_mm", "short_axis_mm", "mean_hu")}
    row |= {"side": node.result.side, "station": node.result.station, "involved": node.is_involved}
    row |= {f"centre_lps_{axis}_mm": value for axis, value in zip("xyz", sizes.centre_lps, strict=True)}
    return rounded_row(row | ({"earlier_short_axis_mm": past.short_axes_mm[-1]} if past else {}))


def _earlier_nodes(state: StudyState) -> Iterator[EarlierNode]:
    """Yield the earlier visit's nodes, with what that visit knew of the ones before it."""
    if not (state.prior and state.earlier_visit):
        return
    earlier, to_later = state.prior.visit.state, state.prior.registration.to_later
    matched = counterparts(earlier.earlier_nodes, earlier.lymph_nodes)
    pairs = [(past, matched.get(index)) for index, past in enumerate(earlier.earlier_nodes)]
    for node in (each for each in earlier.lymph_nodes if each not in matched.values()):
        pairs.append((EarlierNode(node.name, node.result.measurements.centre_lps, (), ()), node))
    for past, now in pairs:
        size_mm = now.short_axis_mm if now else None
        sizes_mm, days_before = (*past.short_axes_mm, size_mm), (*past.days_before, 0.0)
        if earlier.repeats_earlier_visit and past.short_axes_mm:  # Its last two visits are one.
            sizes_mm, days_before = (*sizes_mm[:-2], size_mm or sizes_mm[-2]), (*days_before[:-2], 0.0)
        yield EarlierNode(
            now.name if now else past.name,
            as_point(to_later(now.result.measurements.centre_lps if now else past.place_lps)),
            sizes_mm,
            tuple(aged(each, state.earlier_visit.elapsed_days) for each in days_before),
            now.recist_target if now and now.recist_target is not None else past.recist_target,
        )
