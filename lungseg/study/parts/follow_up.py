"""The comparison with an earlier visit. It follows every later change to either study's lesions."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from lungseg.guidelines import Nodule
from lungseg.guidelines.nodule import rounded
from lungseg.notices import Notice
from lungseg.progress import Progress, span
from lungseg.study import inheritance
from lungseg.study.change import LesionChange, change_row, change_text
from lungseg.study.contribution import Category, Contribution, Row, Value, rounded_row
from lungseg.study.decisions import Pair, decisions_of
from lungseg.study.history import GONE, NOT_COVERED, STATUSES, EarlierVisit, History, lasting_patient
from lungseg.study.matching import look_for, match
from lungseg.study.pairing import Pairing, without_earlier_scan
from lungseg.study.part import Part
from lungseg.study.parts.lesions import LESIONS, located
from lungseg.study.parts.search import SEARCH
from lungseg.study.registration import Registration
from lungseg.study.response import has_targets, response_of
from lungseg.study.same_patient import ScanFingerprint
from lungseg.study.state import Prior, Snapshot, StudyState

CHANGE = "Change"


class FollowUp(Part):
    """With the earlier scan at hand it compares anew. Without it, the lesions' histories are kept in step."""

    name, needs = "earlier_visit", (LESIONS, SEARCH)

    def given(self, state: StudyState) -> object:
        return state.earlier_visit, state.matches, state.dismissed

    def is_stale(self, state: StudyState) -> bool:
        return state.earlier_visit is not None and super().is_stale(state)

    def settled(self, state: StudyState) -> StudyState:
        return state

    def attached(
        self, state: StudyState, earlier: Snapshot, registration: Registration, visit: EarlierVisit
    ) -> StudyState:
        """Return the state with this earlier scan at hand, and with the entries that it hands down."""
        old = state.prior
        if old is not None and old.visit.image is earlier.image:
            prior = replace(old, visit=earlier, registration=registration)
            prior = prior if old.registration is registration else replace(prior, searched=(), changes=())
        else:
            prior = Prior(earlier, registration, ScanFingerprint.of(earlier.image).sha256)
        patient = lasting_patient(earlier.state.known_patient, visit.elapsed_days)
        visit = replace(visit, patient=patient, missing_lobes=earlier.state.missing_lobes)
        return replace(state, prior=prior, earlier_visit=visit, bases={**state.bases, self.name: ""})

    def detached(self, state: StudyState) -> StudyState:
        """Return the state without its comparison. The outlines, their numbers and the user's matches stay."""
        state = inheritance.disinherited(state)
        return replace(state, lesions=tuple(located(each, state) for each in state.lesions))

    def compute(self, study: Snapshot, progress: Progress) -> StudyState:
        prior, visit = study.state.prior, self.result(study.state)
        if prior is None:
            return without_earlier_scan(study.state, visit)
        earlier, later = _with_counterparts(prior, study, span(progress, 0.0, 0.9))
        progress(0.9, "Measuring the changes")
        pairs = _pairs(earlier.state, later.state, prior)
        state = inheritance.with_reviews(earlier.state, later.state, pairs)
        pairing = Pairing(earlier, later.with_state(state), pairs, prior, visit.elapsed_days)
        reserved = inheritance.reserved_numbers(earlier.state) if visit.hands_down_numbers else set()
        state, numbers = inheritance.with_numbers(state, pairing.numbers() if reserved else {}, reserved)
        pairs = [(first, numbers[second]) for first, second in pairs]
        changes, state = replace(pairing, later=later.with_state(state), pairs=pairs).changes()
        searched = tuple(each.mask for side in (earlier.state, state) for each in side.outlines.values())
        warnings = tuple(decisions_of(earlier.state, state, prior.fingerprint)[1])
        return replace(
            state, prior=replace(prior, visit=earlier, searched=searched, changes=changes, warnings=warnings)
        )

    def describe(self, state: StudyState, visit: EarlierVisit) -> Contribution:
        prior, names, changes = state.prior, state.names, changes_by_name(state)
        pasts = {names[each.key]: each.history for each in state.outlined if each.history}
        rows = {name: _earlier_columns(each) for name, each in pasts.items()}
        rows |= {name: {**rows.get(name, {}), **change_row(each)} for name, each in changes.items()}
        counts = Counter(each.status for each in (*pasts.values(), *(past for past, _ in just_lost(state))))
        summary: dict[str, Value] = {"interval_days": visit.elapsed_days or None}
        summary |= {f"lesions_{status.replace(' ', '_')}": counts[status] for status in STATUSES}
        categories = [Category(CHANGE, each.status, change_text(each), name) for name, each in changes.items()]
        if has_targets(state):
            response = response_of(state)
            summary["recist"] = response.value or None
            categories.append(Category(response.system, response.text, response.reason))
        notes = [Notice.of(text).about(name) for name, each in changes.items() for text in each.warnings]
        notes += [_NOT_COMPARED.about(name) for name, each in pasts.items() if not each.is_compared]
        return Contribution(
            rows=rows,
            summary=summary,
            categories=categories,
            warnings=[*visit.warnings, *(prior.warnings if prior else ()), *notes],
            sentences=list(_sentences(state)),
            settings={"registration_agreement": round(prior.registration.agreement, 2)} if prior else {},
        )


FOLLOW_UP = FollowUp()
_NOT_COMPARED = Notice(
    "It was added after the comparison, so it may be new, which would be progression. Compare with the earlier scan "
    "again.",
    "not-compared",
    brief="A lesion that was not compared with the earlier scan may be new.",
)


def changes_by_name(state: StudyState) -> dict[str, LesionChange]:
    """Return each lesion's change under the name that it has in the findings, if the earlier scan is at hand."""
    names = {each.number: state.names[each.key] for each in state.lesions}
    return {names.get(each.later_number or 0, each.name): each for each in (state.prior.changes if state.prior else ())}


def just_lost(state: StudyState) -> Iterator[tuple[History, float]]:
    """Yield the lesions that the earlier scan had and this one lacks, each with its mean diameter then."""
    return ((each, Nodule("", sizes).mean_mm) for each in state.lost if (sizes := each.visits[-1].sizes))


def _pairs(earlier: StudyState, later: StudyState, prior: Prior) -> list[Pair]:
    decisions = decisions_of(earlier, later, prior.fingerprint)[0]
    return match(earlier.outlines, later.outlines, prior.registration.to_later, decisions)


def _with_counterparts(prior: Prior, later: Snapshot, progress: Progress) -> tuple[Snapshot, Snapshot]:
    """Apply each visit's rejections to the other, and look for each lesion that is outlined in only one scan."""
    earlier, registration = prior.visit, prior.registration
    pairs = _pairs(earlier.state, later.state, prior)
    pairs += [
        pair for pair, is_same in decisions_of(earlier.state, later.state, prior.fingerprint)[0].items() if not is_same
    ]
    firsts, seconds = ({pair[side] for pair in pairs} for side in (0, 1))
    rest = inheritance.without_rejected_counterparts(earlier.state, later.state, registration.to_earlier, firsts)
    earlier = earlier.with_state(rest)
    accepted = {second for first, second in pairs if inheritance.hands_down(earlier.state.lesion(first))}
    later = later.with_state(inheritance.with_rejections(earlier, later, registration, accepted))
    ways = [(each, True) for each in earlier.state.lesions if each.number not in firsts]
    ways += [(each, False) for each in later.state.lesions if each.number not in seconds]
    for done, (lesion, is_forward) in enumerate(ways):
        if lesion.result is None or any(lesion.result.mask is each for each in prior.searched):
            continue
        progress(done / len(ways), "Looking for each lesion in the other scan")
        if is_forward:
            later = later.with_state(look_for(lesion, earlier, later, registration.to_later, is_forward))
        else:
            earlier = earlier.with_state(look_for(lesion, later, earlier, registration.to_earlier, is_forward))
    return earlier, later


def _earlier_columns(past: History) -> Row:
    sizes = past.visits[-1].sizes
    numbers = sizes and {
        "earlier_long_axis_mm": sizes.long_axis_mm,
        "earlier_mean_diameter_mm": Nodule("", sizes).mean_mm,
        "earlier_volume_mm3": sizes.volume_mm3,
    }
    return {"status": past.status if past.is_compared else None} | rounded_row(numbers or {})


def _sentences(state: StudyState) -> Iterator[str]:
    for status, heading in ((GONE, "No longer seen"), (NOT_COVERED, "Outside this scan")):
        names = [
            f"{each.name} ({rounded(size_mm)} mm{', not reviewed' * (each.was_reviewed is False)})"
            for each, size_mm in just_lost(state)
            if each.status == status
        ]
        if names:
            yield f"{heading}: {'; '.join(names)}."
