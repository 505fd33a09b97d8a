"""Verdicts near a threshold, which name the other category too."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from lungseg.guidelines.nodule import Nodule, Sizes
from lungseg.guidelines.verdict import Verdict


def with_alternatives(nodule: Nodule, judge: Callable[[Nodule], list[Verdict]]) -> list[Verdict]:
    """Return the verdicts of ``judge``, each with the category that a slightly different measurement would give.

    Where there are several, the most urgent is named. Brock's probability and the doubling time are no categories.
    """
    verdicts = judge(nodule)
    readings = [(why, each) for why, sizes in _other_readings(nodule) for each in judge(replace(nodule, sizes=sizes))]
    for index, verdict in enumerate(verdicts):
        others = [(why, e) for why, e in readings if e.system == verdict.system and e.value not in ("", verdict.value)]
        if verdict.value and verdict.number is None and others:
            why, other = max(others, key=lambda pair: pair[1].rank)
            reason = f"{verdict.reason} Borderline: {verdict.value} as measured, and {other.value} if {why}."
            verdicts[index] = replace(verdict, alternative=other.value, reason=reason)
    return verdicts


def _other_readings(nodule: Nodule) -> Iterator[tuple[str, Sizes]]:
    sizes = nodule.sizes
    if sizes.other and nodule.facts.texture is None:
        yield f"it is {sizes.other.texture}", sizes.other
    if sizes.margin_mm:
        for step_mm, word in ((sizes.margin_mm, "larger"), (-sizes.margin_mm, "smaller")):
            yield f"it is {sizes.margin_mm:.1f} mm {word}", _resized(sizes, step_mm)


def _resized(sizes: Sizes, step_mm: float) -> Sizes:
    lengths: dict[str, Any] = {
        name: max(size + step_mm, 0) for name, size in vars(sizes).items() if name.endswith("_mm") and size
    }
    factor = max(1 + step_mm / max(sizes.long_axis_mm, sizes.margin_mm), 0.1) ** 3
    return replace(sizes, **lengths, volume_mm3=factor * sizes.volume_mm3)
