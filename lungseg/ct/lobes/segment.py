"""The five lobes of a chest CT."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import SimpleITK as sitk

from lungseg.ct.from_labels import LungsChoice, as_lungs
from lungseg.ct.lobes.anatomy import FISSURE_LOBES, FISSURE_SIDES, HORIZONTAL, LOBES, in_words
from lungseg.ct.lobes.fissure import Evidence, Fissure, find_fissure
from lungseg.ct.lobes.model import SHIPPED_NAME, LobeModel, shipped_lobe_model
from lungseg.ct.lobes.network import network_evidence
from lungseg.ct.lobes.painting import cut_along
from lungseg.ct.lobes.prompt import FissurePoints, LobePrompt
from lungseg.ct.lobes.result import FISSURE_SEARCH, LobeResult
from lungseg.ct.lobes.search import Surfaces
from lungseg.ct.lobes.slab import LungBox
from lungseg.ct.mask_fit import MaskFit, fit_to_mask
from lungseg.ct.parenchyma import not_parenchyma
from lungseg.ct.result import IMPORTED, LUNG_KEYS, LungResult
from lungseg.ct.segment import segment_lungs
from lungseg.errors import InputError, NoLobesError
from lungseg.imaging.anatomy import SIDE_NAMES, is_small_animal
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.hounsfield import check_ct
from lungseg.notices import Notice
from lungseg.progress import Progress, span
from lungseg.threads import one_blas_thread, side_by_side

EvidenceFor = Callable[[str], Evidence | None]
"""Gives the evidence for a fissure by its name. None leaves that fissure to the model."""

_AFTER_SURGERY = 1.6
"""How much further than usual the remaining fissure may lie from the model's, once a lobe is gone."""
_FARTHEST_POINT_MM = 15.0  # A point farther from its lung is a slip of the mouse.
_UNCERTAIN_FISSURES = "The fissures are poorly seen, so the figures of single lobes are approximate."
_MOSTLY_UNSEEN = 0.4  # With less seen, the prior decides more of a fissure than the scan does.
_POOR_FIT_MM = 4.0  # A worse fit carries the prior to the wrong place.


def segment_lobes(
    image: sitk.Image,
    lungs: LungsChoice | None = None,
    *,
    points: FissurePoints | None = None,
    missing: Iterable[str] = (),
    earlier: LobeResult | None = None,
    progress: Progress | None = None,
) -> LobeResult:
    """Divide the lungs into their five lobes, tumours included.

    Parameters
    ----------
    image
        A 3D CT in Hounsfield units, in any orientation.
    lungs
        A result of ``segment_lungs`` or ``read_labels``, or a label map. None segments them. If the mask has lobes,
        those are returned, unless ``points`` or ``missing`` ask for others.
    points
        Points in LPS millimetres that a fissure must pass through, under "right_oblique", "right_horizontal" or
        "left_oblique".
    missing
        Lobes that the patient lacks, such as "right-upper". The others fill their lung.
    earlier
        The lobes of the same scan and lungs with other points. A lung whose points are the same is not divided again.
    progress
        Gets the fraction done and the step's name, and may raise ``Cancelled``.

    Returns
    -------
    LobeResult
        The labels on the grid of ``image``, volumes in millilitres, the share of each fissure that was seen, and
        warnings.

    Raises
    ------
    InputError
        For a small animal, whose lobes are not a person's.
    """
    prompt, start = LobePrompt.of(points, missing), 0.5 if lungs is None else 0.0
    found = segment_lungs(image, progress=span(progress, 0.0, start)) if lungs is None else as_lungs(image, lungs)
    if found.given_lobes and prompt == LobePrompt():
        return LobeResult(found.grid, found.given_lobes, not_parenchyma(found), IMPORTED, IMPORTED, found.warnings)
    model, report = shipped_lobe_model(), span(progress, start)
    return lobes_with(check_ct(image)[0], found, prompt, model, progress=report, earlier=earlier)


@one_blas_thread()
def lobes_with(
    image: sitk.Image,
    lungs: LungResult,
    prompt: LobePrompt,
    model: LobeModel,
    evidence_for: EvidenceFor | None = None,
    progress: Progress | None = None,
    earlier: LobeResult | None = None,
) -> LobeResult:
    """Do as ``segment_lobes`` does with every part given, as training and the benchmarks need."""
    report, sides = span(progress), [side for side, key in LUNG_KEYS.items() if key in lungs.masks]
    # The boxes decide where samples fall, so the same voxels in a wider box must not give other lobes.
    lungs = replace(lungs, masks={**lungs.masks} | {LUNG_KEYS[s]: lungs.masks[LUNG_KEYS[s]].tight() for s in sides})
    _check_is_human(lungs)
    remaining = {side: _remaining_lobes(side, prompt) for side in sides}
    _check_points(prompt, lungs, remaining)
    report(0.0, "Fitting the shape model")
    fit = fit_to_mask(lungs)
    report(0.1, "Following the fissures")
    evidence_for = evidence_for or (lambda name: partial(network_evidence, model.network, name == HORIZONTAL))
    kept = _unchanged_fissures(earlier, prompt)

    def divide(side: int) -> tuple[dict[str, BoxMask], dict[str, Fissure]]:
        names = _fissures_between(remaining[side])
        if earlier and names and kept.keys() >= set(names):
            lobes = {
                name: earlier.masks[LOBES[name].key] for name in remaining[side] if LOBES[name].key in earlier.masks
            }
            return lobes, {name: kept[name] for name in names}
        return _divided_lung(image, lungs, fit, model, evidence_for, prompt, kept, side, remaining[side])

    divided = side_by_side(divide, sides)
    found = {name: mask for masks, _ in divided for name, mask in masks.items()}
    fissures = {name: fissure for _, each in divided for name, fissure in each.items()}
    masks = {lobe.key: found[name] for name, lobe in LOBES.items() if name in found}
    unseen = [name for names in remaining.values() for name in names if name not in found]
    warnings = (*lungs.warnings, *_warnings(fit, fissures, prompt.missing, unseen))
    report(1.0, "Done")
    return LobeResult(
        lungs.grid, masks, not_parenchyma(lungs), FISSURE_SEARCH, SHIPPED_NAME, warnings, fissures, prompt
    )


def _unchanged_fissures(earlier: LobeResult | None, prompt: LobePrompt) -> dict[str, Fissure]:
    """Return the earlier fissures that would be found again. Each depends on those before it in its lung."""
    if earlier is None or earlier.prompt is None or earlier.prompt.missing != prompt.missing:
        return {}
    kept, changed_sides = {}, set()
    for name, fissure in earlier.fissures.items():
        if earlier.prompt.points.get(name) != prompt.points.get(name):
            changed_sides.add(FISSURE_SIDES[name])
        if FISSURE_SIDES[name] not in changed_sides:
            kept[name] = fissure
    return kept


def _divided_lung(
    image: sitk.Image,
    lungs: LungResult,
    fit: MaskFit,
    model: LobeModel,
    evidence_for: EvidenceFor,
    prompt: LobePrompt,
    kept: Mapping[str, Fissure],
    side: int,
    lobes: list[str],
) -> tuple[dict[str, BoxMask], dict[str, Fissure]]:
    """Cut the lowest lobe off along its fissure, and then the next."""
    rest: BoxMask | None = lungs.masks[LUNG_KEYS[side]]
    spread = _AFTER_SURGERY if any(LOBES[name].side == side for name in prompt.missing) else 1.0
    masks, fissures, box, floor = {}, {}, None, None
    for name in _fissures_between(lobes):
        plane, prior = model.plane_in(fit, name), model.priors[name]
        box = box or LungBox.of(image, lungs, side, float(plane.spacing_mm[0]))
        points = np.reshape(prompt.points.get(name, ()), (-1, 3))
        surfaces = Surfaces(prior.heights, spread * prior.modes)
        floor = kept.get(name) or find_fissure(box, plane, surfaces, evidence_for(name), points, floor, model.seen_from)
        fissures[name] = floor
        rest, masks[FISSURE_LOBES[name][1][0]] = cut_along(floor, rest, lungs.grid) if rest else (None, None)
    return {name: mask for name, mask in (masks | {lobes[0]: rest}).items() if mask}, fissures


def _remaining_lobes(side: int, prompt: LobePrompt) -> list[str]:
    lobes = [name for name, lobe in LOBES.items() if lobe.side == side and name not in prompt.missing]
    if not lobes:
        raise InputError(
            f"Every lobe of the {SIDE_NAMES[side]} lung is declared missing, but the lungs' mask holds that lung. "
            "Remove it from the mask, or declare fewer lobes."
        )
    return lobes


def _fissures_between(lobes: list[str]) -> list[str]:
    return [name for name, groups in FISSURE_LOBES.items() if all(set(group) & set(lobes) for group in groups)]


def _check_is_human(lungs: LungResult) -> None:
    corners = np.vstack([lungs.grid.cropped(mask.box).corners_lps for mask in lungs.masks.values()])
    if is_small_animal(lungs.grid.spacing_mm, float(np.ptp(corners[:, 0]))):
        raise NoLobesError(
            "These lungs are too small to be a person's, so they get no lobes: a rat or a mouse has four lobes on the "
            "right and one on the left, and the model knows only human ones."
        )


def _check_points(prompt: LobePrompt, lungs: LungResult, remaining: Mapping[int, list[str]]) -> None:
    sides = {name: side for side, lobes in remaining.items() for name in _fissures_between(lobes)}
    for name, points in prompt.points.items():
        if name not in sides:
            raise InputError(f"The {in_words(name)} fissure has points, but a lobe or lung that it bounds is missing.")
        lung = lungs.masks[LUNG_KEYS[sides[name]]]
        grid, around = lungs.grid.cropped(lung.box), (np.array(list(np.ndindex(5, 5, 5))) / 2 - 1) * _FARTHEST_POINT_MM
        for point in points:
            if not (grid.holds(point + around) & grid.nearest(lung.voxels, point + around)).any():
                where = ", ".join(f"{value:.0f}" for value in point)
                raise InputError(
                    f"The point ({where}) in LPS lies outside the {SIDE_NAMES[sides[name]]} lung, so the "
                    f"{in_words(name)} fissure cannot pass through it. Move or delete it."
                )


def _warnings(
    fit: MaskFit, fissures: Mapping[str, Fissure], missing: Iterable[str], unseen: Iterable[str]
) -> Iterator[str]:
    if fit.misfit_mm > _POOR_FIT_MM:
        text = "These lungs have an unusual shape, so the fissures may lie far from where they were sought."
        yield Notice(text, "uncertain-fissures", brief=_UNCERTAIN_FISSURES)
    for name, fissure in fissures.items():
        if fissure.inside.any() and fissure.seen_share < _MOSTLY_UNSEEN:
            text = (
                f"The {in_words(name)} fissure was seen over {fissure.seen_share:.0%} of its area, and elsewhere "
                "follows the model. Check it, and whether a lobe is missing or collapsed."
            )
            yield Notice(text, "uncertain-fissures", brief=_UNCERTAIN_FISSURES)
    yield from (Notice(f"The {in_words(name)} lobe was declared missing.", "missing-lobe") for name in missing)
    yield from (Notice(f"The scan shows nothing of the {in_words(name)} lobe.", "unseen-lobe") for name in unseen)
