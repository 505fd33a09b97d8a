"""RECIST 1.1 on the lungs alone. Size is the longest axial diameter, to 0.1 mm."""

from collections.abc import Sequence
from dataclasses import dataclass

from lungseg.guidelines.nodule import rounded
from lungseg.guidelines.verdict import Verdict, not_applicable, sentence

SYSTEM = "RECIST 1.1"
MOST_TARGETS, SMALLEST_TARGET_MM = 2, 10.0
RESPONSE_PERCENT, PROGRESSION_PERCENT, PROGRESSION_MM = 30.0, 20.0, 5.0
# In order of urgency.
RESPONSES = (
    COMPLETE := "Complete response",
    PARTIAL := "Partial response",
    STABLE := "Stable disease",
    NOT_EVALUABLE := "Not evaluable",
    PROGRESSIVE := "Progressive disease",
)
_LUNGS_ONLY = "the lungs alone were assessed"


@dataclass(frozen=True)
class Target:
    name: str
    diameters_mm: tuple[float | None, ...]
    """At each visit from the baseline to now. It is 0 for a lesion that has gone, and None beyond the scan."""


def recist(targets: Sequence[Target], *, new: Sequence[str] = (), others_remain: bool = False) -> Verdict:
    """Return the response at the last visit.

    Parameters
    ----------
    targets
        The target lesions, all with the same visits.
    new
        The names of the lesions that are new since the baseline.
    others_remain
        Whether any lesion that is no target is still there, or was not covered.
    """
    if refusal := _refusal(targets):
        return refusal
    visits = list(zip(*(each.diameters_mm for each in targets), strict=True))
    sums = [rounded(sum(rounded(size or 0) for size in visit)) for visit in visits]
    baseline, now = sums[0], sums[-1]
    lowest = min(total for total, visit in zip(sums[:-1], visits, strict=False) if None not in visit)
    percent, rise_mm = rounded(100 * (now / baseline - 1)), rounded(now - lowest)
    course = f"sum of the targets {baseline} to {now} mm ({percent:+}%)"
    if new:
        response, why = PROGRESSIVE, f"new: {', '.join(new)}"
    elif now > 0 and lowest == 0:
        response, why = PROGRESSIVE, "a target has come back"
    elif rise_mm >= PROGRESSION_MM and rounded(100 * rise_mm / lowest) >= PROGRESSION_PERCENT:
        response, why = PROGRESSIVE, f"up {rise_mm} mm from its lowest, {lowest} mm"
    elif None in visits[-1]:
        response, why = NOT_EVALUABLE, ""
    elif now == 0:
        response, why = (PARTIAL, "other lesions remain") if others_remain else (COMPLETE, "")
    else:
        response, why = PARTIAL if percent <= -RESPONSE_PERCENT else STABLE, ""
    if unseen := ", ".join(each.name for each in targets if each.diameters_mm[-1] is None):
        course = f"not measured: {unseen}"
    number = None if unseen else percent
    return Verdict(SYSTEM, response, sentence(course, why, _LUNGS_ONLY), number=number, rank=RESPONSES.index(response))


def _refusal(targets: Sequence[Target]) -> Verdict | None:
    if not targets:
        return not_applicable(SYSTEM, "no lesion is marked as a target")
    if len(targets) > MOST_TARGETS:
        return not_applicable(
            SYSTEM, f"{len(targets)} lesions are marked, and the lungs may have {MOST_TARGETS} targets"
        )
    for each in targets:
        if len(each.diameters_mm) < 2 or not (first_mm := each.diameters_mm[0]):
            return not_applicable(SYSTEM, f"{each.name} was not measured at the baseline, so it cannot be a target")
        if rounded(first_mm) < SMALLEST_TARGET_MM:
            why = f"{each.name} was {rounded(first_mm)} mm at the baseline, and a target takes {SMALLEST_TARGET_MM:g}"
            return not_applicable(SYSTEM, why)
    return None
