"""All that the prompt network learns from: kinds of scene, which are made anew as training goes on."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from lungseg.imaging.hounsfield import clean_hu
from lungseg.nodules.view import View
from training.nodules.blended import blended_case, unblended
from training.nodules.canvas import Canvas
from training.nodules.data import Case, generated_case, warped
from training.nodules.examples import Example, Scene
from training.nodules.hosts import Host
from training.nodules.painted import MASSES, NODULES, painted_lesion
from training.nodules.phantoms import ellipsoid_cases
from training.nodules.sources import Sources
from training.painting.noise import Random, log_uniform, one_of
from training.painting.scanner import shifted, thickened, with_other_kernel

_CROPPED_PRESENCE = 0.25
"""Tight crops hold only lesions, so they count for little in learning whether there is one. So do incomplete scans."""
_LARGEST_SPOT_MM = 9.0
_POOL = 150

Twins = tuple[Scene, Scene]
"""One lesion in two scans, between which its volume must not change."""


class Kind(NamedTuple):
    share: float
    """Of the examples."""
    uses: int
    """How often a scene is looked at, which is more for those that take longer to make."""
    make: Callable[[Sources, Random], Twins | None]


@dataclass
class Stock:
    """The latest scenes of each kind."""

    sources: Sources
    pools: dict[str, deque[Twins]] = field(default_factory=lambda: defaultdict(lambda: deque(maxlen=_POOL)))

    def draw(self, rng: Random) -> tuple[Example, Example]:
        """Return two views of one lesion or normal spot."""
        name = one_of(list(KINDS), rng, [kind.share for kind in KINDS.values()])
        kind, pool = KINDS[name], self.pools[name]
        is_due = not pool or rng.random() < 1 / kind.uses
        while is_due:
            if twins := kind.make(self.sources, rng):
                pool.append(twins)
                is_due = False
        first, second = pool[int(len(pool) * rng.random() ** 0.5)]
        stretch = first.random_stretch(rng)
        return first.example(stretch, rng), second.example(stretch, rng)


def _twins(case: Case, rng: Random, weight: float = 1.0, altered: float = 0.5) -> Twins:
    """Return a lesion as it is or under another kernel, and moved by part of a voxel or with more noise."""
    hu = clean_hu(case.truth.scan.voxels)
    if rng.random() < altered:
        hu = with_other_kernel(hu, rng)
    steps = rng.choice([-0.5, 0.5], 3) * (rng.random(3) if rng.random() < 0.3 else 1)
    second = (
        Scene.of(case, hu=hu, steps=steps) if rng.random() < 0.75 else Scene.of(case, hu=with_other_kernel(hu, rng))
    )
    return replace(Scene.of(case, hu=hu), presence_weight=weight), replace(second, presence_weight=weight)


def _thickened(case: Case, rng: Random) -> Case:
    """Return a lesion of many slices on thicker ones, now and then."""
    truth = case.truth
    step = rng.uniform(1.5, 4)
    if rng.random() > 0.2 or truth.radius_mm < 1.6 * step * truth.spacing_mm[0] or step * truth.spacing_mm[0] > 5:
        return case
    hu, share = (thickened(each, step) for each in (clean_hu(truth.scan.voxels), case.whole_mask.astype(np.float32)))
    mask = share > 0.4
    return generated_case(case.patient, hu, mask, truth.spacing_mm * (step, 1, 1), case.row) if mask.any() else case


def _patch(sources: Sources, rng: Random) -> Twins:
    case = _thickened(one_of(sources.patches, rng), rng)
    return _twins(warped(case, rng) if rng.random() < 0.85 else case, rng, _CROPPED_PRESENCE, 0.45)


def _cube(sources: Sources, rng: Random) -> Twins:
    case = warped(one_of(sources.cubes, rng), rng)
    hu = clean_hu(case.truth.scan.voxels)
    return Scene.of(case, True, hu), Scene.of(case, True, with_other_kernel(hu, rng))


def _lesion(sources: Sources, rng: Random) -> Twins:
    return _twins(warped(_thickened(one_of(sources.lesions, rng), rng), rng), rng)


def _blended(sources: Sources, rng: Random) -> Twins | None:
    host = one_of(sources.mimics, rng)[0] if rng.random() < 0.75 else one_of(sources.hosts, rng)
    case = blended_case(host, sources.patches, rng)
    return _twins(case, rng, 1.0 if host.file.is_complete else _CROPPED_PRESENCE, 0.7) if case else None


def _painted(sources: Sources, rng: Random) -> Twins | None:
    host, is_close_up = one_of(sources.hosts, rng), rng.random() < 0.12
    mix = MASSES if is_close_up or rng.random() < 0.7 else NODULES
    if not (painted := painted_lesion(host, mix, sources.shapes, rng, 1.7 if is_close_up else 1)):
        return None
    weight = 1.0 if host.file.is_complete else _CROPPED_PRESENCE
    if painted.case.truth.radius_mm < _LARGEST_SPOT_MM:  # A small one is too tidy to teach what a nodule is.
        return _twins(painted.case, rng, _CROPPED_PRESENCE)
    scene = replace(Scene.of(painted.case), presence_weight=weight, is_close_up=is_close_up)
    return scene, scene


def _phantom(_: Sources, rng: Random) -> Twins | None:
    scenes = [replace(Scene.of(case), presence_weight=0.5) for case in ellipsoid_cases(1, rng)]
    return (scenes[0], scenes[0]) if scenes else None


def _empty_phantom(_: Sources, rng: Random) -> Twins | None:
    for truth in (case.truth for case in ellipsoid_cases(1, rng, is_painted=False)):
        centre_mm = truth.centre_mm + truth.scan.corner_mm(truth.box) + rng.normal(0, 0.6 * truth.radius_mm, 3)
        return _normal(clean_hu(truth.scan.voxels), truth.spacing_mm, centre_mm, truth.radius_mm, rng)
    return None


def _normal(hu: np.ndarray, spacing_mm: np.ndarray, centre_mm: np.ndarray, radius_mm: float, rng: Random) -> Twins:
    view = View.of_ball(centre_mm, radius_mm, spacing_mm[1])
    hu = with_other_kernel(hu, rng) if rng.random() < 0.7 else hu
    moved = shifted(hu, rng.choice([-0.5, 0.5], 3))
    return Scene.without_lesion(hu, spacing_mm, view), Scene.without_lesion(moved, spacing_mm, view)


def _around(host: Host, sources: Sources, centre_mm: np.ndarray, radius_mm: float, rng: Random) -> Twins | None:
    """Return normal anatomy, cut as that of a blended nodule or of a painted mass is."""
    if host.clearance_mm(centre_mm) < 1.5 * radius_mm + 6:
        return None
    if radius_mm > _LARGEST_SPOT_MM:
        canvas = Canvas.at(host, centre_mm, radius_mm, rng)
        view = View.of_ball(-canvas.offsets[0, 0, 0] * canvas.voxel_mm, radius_mm, canvas.voxel_mm)
        return (scene := Scene.without_lesion(canvas.scanned(), canvas.spacing_mm, view)), scene
    hu, spacing_mm, radius_mm = unblended(host, sources.patches, centre_mm, radius_mm, rng)
    middle = np.array(hu.shape) // 2
    if rng.random() < 0.6:
        mask = np.zeros(hu.shape, bool)
        mask[tuple(slice(max(at - 1, 0), at + 2) for at in middle)] = True
        hu = clean_hu(warped(generated_case("", hu, mask, spacing_mm), rng).truth.scan.voxels)
    return _normal(hu, spacing_mm, middle * spacing_mm, radius_mm, rng)


def _mimic(sources: Sources, rng: Random) -> Twins | None:
    host, balls = one_of(sources.mimics, rng)
    ball = balls[int(len(balls) * rng.random() ** 2.5)]
    return _around(host, sources, ball[:3], rng.uniform(1.2, 1.9) * ball[3], rng)


def _cube_mimic(sources: Sources, rng: Random) -> Twins:
    cube, balls = one_of(sources.cube_mimics, rng)
    ball = balls[int(len(balls) * rng.random() ** 2)]
    return _normal(
        clean_hu(sitk.GetArrayViewFromImage(cube.image)), np.ones(3), ball[:3], rng.uniform(1.2, 1.9) * ball[3], rng
    )


def _anywhere(sources: Sources, rng: Random) -> Twins | None:
    host = one_of(sources.mimics, rng)[0]
    kind = one_of(("lung", "border", "vessel", "wall", "elsewhere", "hilum"), rng)
    if rng.random() < 0.3:
        ball = rng.choice(host.organs_mm)
        return _around(host, sources, ball[:3], min(ball[3] * rng.uniform(1, 1.8), 60), rng)
    radius_mm = log_uniform(rng, *{"lung": (3, 35), "vessel": (3, 22)}.get(kind, (4, 55)))
    return _around(host, sources, host.place_mm(kind, rng), radius_mm, rng) if len(host.places_mm[kind]) else None


def _hilum(sources: Sources, rng: Random) -> Twins | None:
    """A bronchus with its artery is what looks most like a hollow mass."""
    host, radius_mm = one_of(sources.mimics, rng)[0], log_uniform(rng, 6, 38)
    return _around(host, sources, host.place_mm("hilum", rng) + rng.normal(0, 5, 3), radius_mm, rng)


KINDS = {
    "patches": Kind(0.25, 2, _patch),
    "cubes": Kind(0.02, 8, _cube),
    "lesions of whole scans": Kind(0.015, 10, _lesion),
    "blended": Kind(0.145, 4, _blended),
    "painted": Kind(0.29, 6, _painted),
    "phantoms": Kind(0.055, 6, _phantom),
    "empty phantoms": Kind(0.01, 6, _empty_phantom),
    "mimics": Kind(0.085, 3, _mimic),
    "mimics in cubes": Kind(0.02, 6, _cube_mimic),
    "anywhere": Kind(0.06, 3, _anywhere),
    "hila": Kind(0.05, 3, _hilum),
}
