"""From matched lesions to their changes, and to the history that the later study keeps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from lungseg.guidelines import Nodule, NoduleFacts
from lungseg.imaging.grid import as_point
from lungseg.nodules.result import EDITED, NoduleResult
from lungseg.notices import Notice
from lungseg.study.change import LesionChange, status_by_sizes, status_of
from lungseg.study.decisions import SLACK_MM, Pair
from lungseg.study.history import (
    COPIED,
    GONE,
    NEW,
    NOT_COVERED,
    STABLE,
    EarlierVisit,
    History,
    Visit,
    aged,
    lasting_facts,
    sizes_of,
)
from lungseg.study.inheritance import hands_down
from lungseg.study.matching import PointMap, is_click_unmatched, is_covered, is_near, lesion_under
from lungseg.study.parts.lesions import put
from lungseg.study.review import earlier_name
from lungseg.study.state import LesionRecord, Prior, Snapshot, StudyState
from lungseg.study.tissue import tissue_ratio

_CUT_OFF = Notice(
    "It reaches beyond one of the scans, so its sizes cannot be compared.",
    "uncertain-growth",
    brief="A lesion that reaches beyond one of the scans cannot be compared.",
)
_SAME_VOLUME = 0.01
"""An outline whose volume differs by a smaller share has only been stored and read again."""
_LEAKED = "A lesion that seems stable may have been outlined together with its neighbour."
_UNLIKE_METHODS = "The two scans were outlined by different methods, which can mimic a change."


class _Couple(NamedTuple):
    """One lesion in the earlier and the later scan, of which one may lack it."""

    first: LesionRecord | None
    second: LesionRecord | None
    returned: History | None = None
    """Its history, if the earlier scan lacked it and a scan before that had it."""

    @property
    def number(self) -> int | None:
        """The number that earlier reports have given it."""
        if self.first:
            return self.first.number if hands_down(self.first) else None
        return self.returned.number if self.returned else None


@dataclass(frozen=True)
class Pairing:
    earlier: Snapshot
    later: Snapshot
    pairs: Sequence[Pair]
    prior: Prior
    """It gives the registration, and the last changes, whose tissue need not be measured again."""
    days: float | None

    def numbers(self) -> dict[int, int]:
        """Return the number that earlier reports have given a later lesion, by the number that it has now."""
        return {each.second.number: each.number for each in self._couples()[0] if each.second and each.number}

    def changes(self) -> tuple[tuple[LesionChange, ...], StudyState]:
        """Return the change of every outlined lesion, and the later study's state with their histories."""
        (couples, missing), state, changes, lost = self._couples(), self.later.state, [], []
        for couple in couples:
            (change, history), second = self._change(couple), couple.second
            if second and history != second.history:
                state = put(state, replace(second, history=history))
            elif not second:
                lost.append(replace(history, place_lps=change.later_lps))
            changes.append(replace(change, later=state.lesion(second.number).result) if second else change)
        return tuple(changes), replace(state, lost=(*lost, *missing))

    def _couples(self) -> tuple[list[_Couple], list[History]]:
        """Return each lesion of either scan, and the histories of those that are still missing."""
        before = {each.number: each for each in self.earlier.state.outlined}
        partners, couples, missing = {second: before.pop(first) for first, second in self.pairs}, [], []
        for each in self.earlier.state.lost:
            place = each.place_lps and as_point(self.prior.registration.to_later(each.place_lps))
            missing.append(replace(each, visits=self._aged(each.until_now()), place_lps=place))
        for second in self.later.state.outlined:
            returned = None if second.number in partners else _returned(second, missing)
            missing = [each for each in missing if each is not returned]
            couples.append(_Couple(partners.get(second.number), second, returned))
        return [*couples, *(_Couple(each, None) for each in before.values())], missing

    def _change(self, couple: _Couple) -> tuple[LesionChange, History]:
        first, second, returned = couple
        before, now, maps = first.result if first else None, second.result if second else None, self.prior.registration
        ratio, host, notes = None, None, list[str]()
        sides = ((before, self.later.image, maps.to_later), (now, self.earlier.image, maps.to_earlier))
        if not all(is_covered(lesion, image, mapped) for lesion, image, mapped in sides if lesion):
            status, notes = NOT_COVERED, [_CUT_OFF] if before and now else []
        elif before and now:
            ratio = self._tissue_ratio(before, now)
            status, notes = status_of(before, now, ratio), _cautions(before, now)
            notes += self._leaks(first, second) if status == STABLE else []
        elif before:
            status, host = GONE, _host(before, self.later.state, maps.to_later, [pair[1] for pair in self.pairs])
            notes = [_doubt(f"Its place lies in {host.name}, with which it may have merged.")] if host else []
        elif now:
            status, host = NEW, _host(now, self.earlier.state, maps.to_earlier, [pair[0] for pair in self.pairs])
            notes = [_doubt(f"Its place lay in the earlier {host.name}, from which it may have split.")] if host else []
        notes += [_doubt("A scan before the earlier one showed a lesion here.")] if returned else []
        name = second.name if second else earlier_name(first) if first else ""
        history = replace(self._history(couple, status), name=name, is_fragment=bool(host), number=couple.number)
        if host and status == GONE:
            history = replace(history, merged_into=self._pair_uid(next(e for e in self.pairs if e[1] == host.number)))
        elif host and not returned:
            history = replace(history, split_from=self._pair_uid(next(e for e in self.pairs if e[0] == host.number)))
        is_target = second.facts.recist_target if second else None
        centres = [each and each.measurements.centre_lps for each in (before, now)]
        change = LesionChange(
            name=name,
            status=status,
            earlier=before,
            later=now,
            earlier_number=first.number if first else None,
            later_number=second.number if second else None,
            earlier_lps=centres[0] or as_point(maps.to_earlier(centres[1] or ())),
            later_lps=centres[1] or as_point(maps.to_later(centres[0] or ())),
            visits=history.until_now(now),
            tissue_ratio=ratio,
            is_target=bool(history.facts.recist_target if is_target is None else is_target),
            is_reviewed=any(each.is_reviewed for each in (first, second) if each),
            is_fragment=bool(host),
            notes=tuple(notes),
        )
        volume_mm3 = now.measurements.volume_mm3 if now else None
        return change, replace(history, outlines_mislead=change.outlines_mislead, compared_mm3=volume_mm3)

    def _history(self, couple: _Couple, status: str) -> History:
        """Return what a lesion takes over from earlier visits: its sizes, lasting entries, review and UIDs."""
        first, second, returned = couple
        if returned:
            kept = {name: getattr(returned, name) for name in ("was_reviewed", "tracking_uid", "split_from")}
            return History(returned.visits, status, NoduleFacts(recist_target=returned.facts.recist_target), **kept)
        if first is None:
            return History((Visit(self.days, None, status != NOT_COVERED),), status)
        state, sizes, past = self.earlier.state, sizes_of(first.outline), first.history or History((), status)
        return History(
            self._aged((*past.visits, Visit(0, sizes))),
            status,
            lasting_facts(Nodule(first.name, sizes, state.facts_of(first)), state.known_patient, status),
            was_reviewed=first.is_reviewed,
            tracking_uid=_handed_uid(first, second),
            split_from=past.split_from,
        )

    def _pair_uid(self, pair: Pair) -> str:
        return _handed_uid(self.earlier.state.lesion(pair[0]), self.later.state.lesion(pair[1]))

    def _leaks(self, first: LesionRecord | None, second: LesionRecord | None) -> list[str]:
        """A small nodule that is outlined together with what lasts beside it looks stable, even if new or gone."""
        images, maps = (self.earlier.image, self.later.image), self.prior.registration
        ways = ((first, images, maps.to_later, "has gone"), (second, images[::-1], maps.to_earlier, "is new"))
        text = "The tissue at its marked point {}, so its outline may take in a neighbour. Check it."
        return [
            Notice(text.format(word), "uncertain-growth", brief=_LEAKED)
            for lesion, scans, mapped, word in ways
            if lesion and is_click_unmatched(lesion, scans[0], scans[1], mapped)
        ]

    def _tissue_ratio(self, before: NoduleResult, now: NoduleResult) -> float | None:
        """Return None where the outlines must decide: the user drew one, or matched lesions at different places."""
        is_drawn = any(each.method == EDITED and COPIED not in each.warnings for each in (before, now))
        if is_drawn or not is_near(before, now, self.prior.registration.to_later):
            return None
        for last in (each for each in self.prior.changes if each.tissue_ratio):
            if last.earlier and last.later and last.earlier.mask is before.mask and last.later.mask is now.mask:
                return last.tissue_ratio
        return tissue_ratio((self.earlier.image, self.later.image), (before, now), self.prior.registration)

    def _aged(self, visits: Sequence[Visit]) -> tuple[Visit, ...]:
        """Count the days of the earlier study's visits, which end with its own, back from the later scan.

        If that study's last two visits are one, that visit must not confirm itself.
        """
        if self.earlier.state.repeats_earlier_visit:
            visits = (*visits[:-2], visits[-1])
        return tuple(replace(each, days_before=aged(each.days_before, self.days)) for each in visits)


def without_earlier_scan(state: StudyState, visit: EarlierVisit) -> StudyState:
    """Return a compared state whose histories fit its lesions as they are now, as far as the stored sizes tell.

    A new outline is judged by its sizes alone. A lesion that was added gets the history of one that had been lost at
    its place, or else counts as not compared.
    """
    for lesion in state.outlined:
        past, volume_mm3 = lesion.history, lesion.measurements.volume_mm3
        if past is None and (past := _returned(lesion, state.lost)):
            state = replace(state, lost=tuple(each for each in state.lost if each is not past))
            past = replace(past, status=STABLE if past.visits[-1].sizes else NEW, compared_mm3=math.inf, place_lps=None)
        past = past or History((Visit(visit.days, None, False),), NOT_COVERED, is_compared=False)
        is_redrawn = abs((past.compared_mm3 or volume_mm3) / volume_mm3 - 1) >= _SAME_VOLUME
        if is_redrawn:
            past = replace(past, outlines_mislead=False, compared_mm3=volume_mm3)
        if is_redrawn and (before := past.visits[-1].sizes) and past.status != NOT_COVERED:
            past = replace(past, status=status_by_sizes(before, sizes_of(lesion.outline)))
        state = state if past is lesion.history else put(state, replace(lesion, history=past))
    return state


def _returned(lesion: LesionRecord, missing: Sequence[History]) -> History | None:
    """Return the history of the missing lesion at whose place this one lies, if there is one."""
    measured = lesion.measurements
    reach_mm = measured.equivalent_diameter_mm / 2 + 2 * SLACK_MM
    return next((e for e in missing if e.place_lps and math.dist(e.place_lps, measured.centre_lps) < reach_mm), None)


def _handed_uid(first: LesionRecord, second: LesionRecord | None) -> str:
    """Return the earlier lesion's tracking UID, unless it was found by looking back and so was never exported."""
    return second.own_uid if second and first.is_retrospective else first.tracking_uid


def _host(lesion: NoduleResult, other: StudyState, mapped: PointMap, matched: Sequence[int]) -> LesionRecord | None:
    """Return the matched lesion of the other scan that takes in this one's place, if any does."""
    host = lesion_under(lesion, other, mapped)
    return host if host and host.number in matched else None


def _doubt(text: str) -> str:
    return Notice(text, "uncertain-match")


def _cautions(before: NoduleResult, now: NoduleResult) -> list[str]:
    copied = Notice(f"In the earlier scan: {COPIED[0].lower()}{COPIED[1:]}", COPIED.code, brief=COPIED.brief)
    notes: list[str] = [copied] if COPIED in before.warnings else []
    if before.method != now.method and EDITED not in (before.method, now.method):
        text = f"It was outlined by {before.method} before and by {now.method} now. Use one method for both."
        notes.append(Notice(text, "uncertain-growth", brief=_UNLIKE_METHODS))
    return notes
