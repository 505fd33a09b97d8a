"""From a click to the lesion's own centre and scale, so that the outline no longer depends on the click."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.special import expit

from lungseg.guidelines.nodule import LARGEST_NODULE_MM
from lungseg.imaging.hounsfield import AERATED_HU, SOLID_HU
from lungseg.imaging.masks import dilate
from lungseg.learning.unet import UNet
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.view import LESION_RADIUS, POSITIONS, VOLUMES, View, channels

NEAR_PIXELS = 4.0
"""How far beside a lesion a click still means it."""

_FIRST_SCALE_PIXELS = 1.6
_COARSEST_SCALE_MM = 13.0
_LEAST_AERATED_SHARE = 0.15
_MOST_PASSES = 6
_SETTLED_SHIFT = 0.35
"""In units of the scale."""
_SETTLED_ZOOM = 0.08
_STEP_BACK = 1.9
_LARGER = 1.3
_CONFIDENCE_SLACK = 0.05
_HALO_ABOVE_LUNG_HU = 100.0
_LEAST_HALO_CONFIDENCE = 0.85
_HALO_OVER_FIND, _HALO_OVER_SOLID = 1.7, 3.3
"""Ratios of volumes."""
_MIRRORS = ((), (0, 1, 2), (0,), (1, 2), (1,), (0, 2))
_OUTSIDE_LOGIT = -6.0


@dataclass(frozen=True, eq=False)
class Estimate:
    """A lesion in a view, with the log odds that each voxel of the view belongs to it."""

    view: View
    hu: np.ndarray
    logit: np.ndarray

    @cached_property
    def probability(self) -> np.ndarray:
        return expit(self.logit)

    @cached_property
    def part(self) -> np.ndarray:
        """Never empty."""
        return self.probability >= self.probability.max() / 2

    @cached_property
    def points_mm(self) -> np.ndarray:
        return self.view.centre_mm + POSITIONS[self.part] * self.view.scale_mm

    @cached_property
    def rim(self) -> np.ndarray:
        return dilate(self.part, 2) & ~dilate(self.part)

    @property
    def confidence(self) -> float:
        """The Dice score that the networks expect."""
        return float(2 * self.probability[self.part].sum() / (self.probability.sum() + self.part.sum()))

    @property
    def diameter_mm(self) -> float:
        """Roughly, once the view has settled."""
        return 2 * LESION_RADIUS * self.view.scale_mm

    @property
    def attached_share(self) -> float:
        """How much of the lesion's surroundings is tissue, not lung."""
        return float(np.mean(self.hu[self.rim] > SOLID_HU)) if self.rim.any() else 1.0

    def volume_mm3(self, where: np.ndarray | bool = True) -> float:
        return float(VOLUMES[self.part & where].sum() * self.view.scale_mm**3)

    def distance_mm(self, point_mm: np.ndarray) -> float:
        return max(0.0, float(np.linalg.norm(self.points_mm - point_mm, axis=1).min()) - self.view.scale_mm)


@dataclass(frozen=True, eq=False)
class Search:
    """``prior`` gives log odds to add to the networks' own, for the voxels of a view."""

    scan: UprightScan
    click_mm: np.ndarray
    networks: Sequence[UNet]
    prior: Callable[[View], np.ndarray] | None = None
    ceiling_hu: float = np.inf
    """The networks see nothing denser."""

    def find(self, start: View | None = None) -> Estimate | None:
        """The vote of all networks in the view where the search came to rest. None if they see nothing."""
        estimate = self._settled(self.predict(start or self._first_view()))
        if estimate is None:
            return None
        estimate = self._whole_of(estimate)
        return self._with_halo(estimate) or self._voted(estimate)

    def predict(self, view: View, votes: int = 1, first: int = 0) -> Estimate | None:
        """Each vote is another network's, on another mirror image. Only the part nearest to the click is kept."""
        hu = view.read(self.scan)
        volume = channels(np.minimum(hu, self.ceiling_hu), self.scan.spacing_mm, view.scale_mm)
        logit = np.zeros_like(hu) if self.prior is None else self.prior(view)
        for turn in range(first, first + votes):
            network, mirror = self.networks[turn % len(self.networks)], _MIRRORS[turn % len(_MIRRORS)]
            logit += np.flip(network.logit(np.ascontiguousarray(np.flip(volume, mirror))), mirror) / votes
        peak = float(expit(logit.max()))
        if peak < 0.05:
            return None
        labels, _ = ndimage.label(expit(logit) > peak / 2)
        distances = np.linalg.norm(POSITIONS[labels > 0] + (view.centre_mm - self.click_mm) / view.scale_mm, axis=1)
        part = labels == np.bincount(labels[labels > 0], 1 / (1 + distances**4)).argmax()
        near = dilate(part, 2) & (part | (labels == 0))
        return Estimate(view, hu, np.where(near, logit, np.minimum(logit, _OUTSIDE_LOGIT)))

    def _first_view(self) -> View:
        """Deep in a mass, step back until lung shows."""
        view = View(self.click_mm, _FIRST_SCALE_PIXELS * self.scan.pixel_mm)
        while view.scale_mm < _COARSEST_SCALE_MM / 2:
            if (view.read(self.scan) < AERATED_HU).mean() >= _LEAST_AERATED_SHARE:
                break
            view = View(self.click_mm, 1.5 * view.scale_mm)
        return view

    def _view_for(self, estimate: Estimate) -> View:
        soft = dilate(estimate.part)
        points_mm = estimate.view.centre_mm + POSITIONS[soft] * estimate.view.scale_mm
        view = View.fitting(points_mm, estimate.probability[soft] * VOLUMES[soft], self.scan.pixel_mm)
        return View(view.centre_mm, min(view.scale_mm, _COARSEST_SCALE_MM))

    def _settled(self, estimate: Estimate | None) -> Estimate | None:
        """Move to the last estimate and predict again, until the view rests."""
        for turn in range(1, _MOST_PASSES):
            if estimate is None:
                break
            view = self._view_for(estimate)
            shift = np.linalg.norm(view.centre_mm - estimate.view.centre_mm) / view.scale_mm
            if shift < _SETTLED_SHIFT and abs(np.log(view.scale_mm / estimate.view.scale_mm)) < _SETTLED_ZOOM:
                break
            following = self.predict(view, first=turn)
            if following is None or not self._keeps_click(following, estimate):
                break
            estimate = following
        return estimate

    def _whole_of(self, estimate: Estimate) -> Estimate:
        """What was found may be one lobe of a mass, or the solid core of a ground-glass nodule: predict from afar."""
        view = self._view_for(estimate)
        wider = self.predict(View(view.centre_mm, _STEP_BACK * view.scale_mm), first=1)
        if wider is None or self._view_for(wider).scale_mm < _LARGER * view.scale_mm:
            return estimate
        wider = self._settled(wider) or wider
        is_larger = self._view_for(wider).scale_mm > _LARGER * view.scale_mm and self._keeps_click(wider, estimate)
        return wider if is_larger and wider.confidence > estimate.confidence - _CONFIDENCE_SLACK else estimate

    def _with_halo(self, core: Estimate) -> Estimate | None:
        """A solid core outshines the ground glass around it. If there is any, predict again with the core dimmed."""
        solid = core.part & (core.hu > SOLID_HU)
        shell = core.hu[dilate(solid, 3) & ~dilate(solid)]
        if not shell.size or core.diameter_mm > LARGEST_NODULE_MM:
            return None
        faint_hu, halo_hu = np.percentile(shell, (30, 55))
        view = self._view_for(core)
        wider = View(view.centre_mm, _STEP_BACK * view.scale_mm)
        if halo_hu > SOLID_HU or faint_hu < np.percentile(wider.read(self.scan), 25) + _HALO_ABOVE_LUNG_HU:
            return None
        dimmed = replace(self, ceiling_hu=float(halo_hu) + _HALO_ABOVE_LUNG_HU)
        estimate = dimmed._settled(dimmed.predict(wider))
        return dimmed._voted(estimate) if estimate is not None and _is_halo(estimate, core, halo_hu) else None

    def _voted(self, estimate: Estimate) -> Estimate:
        final = self.predict(self._view_for(estimate), len(_MIRRORS))
        return final if final is not None and self._keeps_click(final, estimate) else estimate

    def _keeps_click(self, following: Estimate, estimate: Estimate) -> bool:
        """The search must not wander off to a brighter neighbour."""
        return following.distance_mm(self.click_mm) <= estimate.distance_mm(self.click_mm) + 2 * self.scan.pixel_mm


def _is_halo(estimate: Estimate, core: Estimate, halo_hu: float) -> bool:
    """Not the core's blurred rim, nor a dimmed wall, nor the lung itself, which has no edge."""
    solid_mm3, core_mm3 = (each.volume_mm3(each.hu > SOLID_HU) for each in (estimate, core))
    return bool(
        estimate.confidence > _LEAST_HALO_CONFIDENCE
        and estimate.distance_mm(core.view.centre_mm) == 0
        and estimate.volume_mm3() > max(_HALO_OVER_FIND * core.volume_mm3(), _HALO_OVER_SOLID * solid_mm3)
        and solid_mm3 < 1.3 * core_mm3
        and np.median(estimate.hu[estimate.rim]) < halo_hu - _HALO_ABOVE_LUNG_HU
    )
