"""From the user's marks to the lesion's own centre and scale, and what the prompt and mass networks see there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.special import expit

from lungseg.guidelines.nodule import LARGEST_NODULE_MM
from lungseg.imaging.hounsfield import AERATED_HU
from lungseg.imaging.masks import dilate
from lungseg.learning.unet import UNet
from lungseg.memo import Memo
from lungseg.nodules.channels import MIDDLE, Marks, input_channels, view_context
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.estimate import DOUBTED_BELOW, LARGE_MM, OUTSIDE_LOGIT, Estimate
from lungseg.nodules.tissue_map import Tissue, TissueMap
from lungseg.nodules.view import POSITIONS, VOLUMES, View
from lungseg.threads import side_by_side

_FIRST_SCALE_PIXELS = 1.6  # The first view suits a lesion of about 30 pixels across, midway between speck and mass.
_COARSEST_SCALE_MM = 10.0  # At this scale a view holds a whole lung.
_LEAST_AERATED_SHARE, _INNER = 0.2, (slice(4, -4),) * 3  # A first view with less lung in these cells shows no border.
_MOST_PASSES = 6  # This ends a search that swings between two views.
_SETTLED_SHIFT, _SETTLED_ZOOM = 1.2, 0.15  # A view that would move less, in cells and in log scale, already fits.
_FARTHEST_MARK = 16.0  # A mark within this many units of the scale from the centre lies well inside the view.
_LARGER = 1.25  # An include point that grows the lesion by more than this factor needs a wider view.
_CLOSER = 0.55  # The second try zooms in by this factor.
_SURE_PRESENCE = 6.0  # Below these log odds a click is tried again.
_CLEAR_PRESENCE = 2.5  # The second try must reach these log odds, or else a vessel would get two chances.
_POINT_REACH = 1.6  # A further point acts over this many radii, so that the far side of the lesion stays as it is.
_NEAR_PIXELS, _NEAR_SHARE = 4.0, 0.2
"""A click still means a lesion this many pixels away and, if it lies on tissue, this share of its diameter more."""
_MIRRORS, _VOTES = ((), (0, 1, 2), (0,), (1, 2)), 2  # Four votes are hardly steadier than two, at twice the cost.
_SURE_LOGIT = 6.0  # Log odds are capped at this, so that one point can overturn them.
KEPT_STEPS = 16  # A memo keeps this many estimates of each kind of step, at half a megabyte each.
ON_WALL_SHARE, _EMBEDDED_SHARE = 0.12, 0.3
"""Vessels alone fill less than the first share of a lesion's surroundings. A part of a mass has over the second."""
_FIRST_RADII_MM = (20.0, 40.0)  # The mass network has learned to start from a view of a lesion of about this size.
_RIM_SHARE = 0.08  # The outline of an organ takes in up to this share of lung.


def _nearness(point_mm: np.ndarray, lesion: Estimate, view: View) -> np.ndarray:
    """Return for each cell how much of a correction it takes: all at the point, and little across the lesion."""
    reach_mm = _POINT_REACH * lesion.diameter_mm / 2 + lesion.distance_mm(point_mm)
    z, y, x = np.exp(-(((view.axes_mm - point_mm[:, None]) / reach_mm) ** 2)).astype(np.float32)
    return z[:, None, None] * y[:, None] * x


@dataclass(frozen=True, eq=False)
class LesionFinder:
    """The marks are (z, y, x) millimetres in the scan. At least one of them is in the lesion."""

    scan: UprightScan
    marks: Marks
    networks: Sequence[UNet]
    chest: TissueMap | None = None
    """It is given with the mass network. All the networks then vote on every view."""

    def first_estimate(self, start: View | None = None) -> Estimate:
        """Return the lesion of the click or the diameter: the vote of mirror images where the search comes to rest.

        A first view can be too wide for a speck. So without a ``start``, a doubtful click is tried again from closer.
        """
        view = start or self._first_view()
        best = self._settled(self.predict(view))
        if not start and best.presence < _SURE_PRESENCE and not len(self.marks.diameter):
            other = self._settled(self.predict(view.zoomed_out(_CLOSER), first=1))
            is_flooded = best.diameter_mm > 2 * LARGE_MM
            is_likelier = other.presence > max(best.presence, -np.inf if is_flooded else _CLEAR_PRESENCE)
            best = other if is_likelier and self._misses_mm(other) <= self._misses_mm(best) else best
        return self.predict(self.view_for(best), _VOTES)

    def corrected(self, estimate: Estimate, marks: Marks, memo: Memo) -> Estimate:
        """Return the first estimate, corrected by one further point of ``marks`` after another.

        An include point can only add to the outline and an exclude point only take away, so none undoes another.
        The memo keeps each step, so one more point costs one more step.
        """

        def after(step: Callable[[LesionFinder, Estimate], Estimate], last: Estimate, some: Marks) -> Estimate:
            return memo.call(step, replace(self, marks=some), last, key=(last, some.key), kept=KEPT_STEPS)

        estimate = after(LesionFinder._reaching_click, estimate, marks.first)
        for count in range(1, len(marks.include) + 1):
            estimate = after(LesionFinder._grown, estimate, replace(marks.first, include=marks.include[:count]))
        for count in range(1, len(marks.exclude) + 1):
            estimate = after(LesionFinder._trimmed, estimate, replace(marks, exclude=marks.exclude[:count]))
        return estimate

    def _reaching_click(self, estimate: Estimate) -> Estimate:
        """Grow an estimate to a click on tissue beside it. One that lies far from it is not what the user meant."""
        click = self.marks.click
        if not (len(click) and (away_mm := estimate.distance_mm(click[0]))):
            return estimate
        is_on_tissue = self.scan.voxels[self.scan.index_of(click[0])] > AERATED_HU
        near_mm = _NEAR_PIXELS * self.scan.pixel_mm + self.scan.spacing_mm[0] / 2
        if away_mm > near_mm + is_on_tissue * _NEAR_SHARE * estimate.diameter_mm:
            estimate = replace(estimate, presence=-np.inf)
        return replace(self, marks=replace(self.marks, include=click))._grown(estimate) if is_on_tissue else estimate

    def _grown(self, last: Estimate) -> Estimate:
        view = self._showing_marks(last.view)
        for _ in range(_MOST_PASSES):
            before = last.logit_in(view)
            after = self.predict(view, previous=expit(before))
            gain = np.maximum(np.minimum(after.logit, _SURE_LOGIT) - np.maximum(before, -_SURE_LOGIT), 0)
            gain *= _nearness(self.marks.include[-1], last, view)
            logit = np.where(gain > 0, np.maximum(before, -_SURE_LOGIT) + gain, before)
            grown = replace(after, logit=logit, presence=last.presence)
            if (wider := self.view_for(grown)).scale_mm < _LARGER * view.scale_mm:
                break
            view = wider
        return grown

    def _trimmed(self, last: Estimate) -> Estimate:
        before, after = np.minimum(last.logit, _SURE_LOGIT), self.predict(last.view, previous=last.probability)
        loss = np.maximum(before - np.maximum(after.logit, OUTSIDE_LOGIT), 0)
        return replace(last, logit=before - loss * _nearness(self.marks.exclude[-1], last, last.view))

    def _settled(self, estimate: Estimate) -> Estimate:
        """Move and zoom the view until it fits what the network sees in it."""
        for turn in range(1, _MOST_PASSES):
            view, last = self.view_for(estimate), estimate.view
            shift = np.linalg.norm(view.centre_mm - last.centre_mm) / view.scale_mm
            if shift < _SETTLED_SHIFT and abs(np.log(view.scale_mm / last.scale_mm)) < _SETTLED_ZOOM:
                break
            following = self.predict(view, first=turn)
            if self._misses_mm(following) > self._misses_mm(estimate) + max(2 * self.scan.pixel_mm, view.scale_mm):
                break  # The search must not wander off to a brighter neighbour.
            estimate = following
        return estimate

    def predict(self, view: View, votes: int = 1, first: int = 0, previous: np.ndarray | float = 0.0) -> Estimate:
        """Return the mean of some votes, each on another mirror image. Only the marked parts are kept."""
        hu = view.read(self.scan)
        context, cells = view_context(hu, self.scan.spacing_mm, view.scale_mm), self.marks.mapped(view.cells)
        channels = input_channels(hu, context, cells, previous)
        volume = np.moveaxis(np.concatenate([channels, self.chest.seen_in(view)]) if self.chest else channels, 0, -1)
        votes = max(votes, len(self.networks)) if self.chest else votes

        def vote(turn: int) -> np.ndarray:
            network, mirror = self.networks[turn % len(self.networks)], _MIRRORS[turn % len(_MIRRORS)]
            mirrored = np.ascontiguousarray(np.flip(volume[..., : len(network.inputs)], mirror))
            return np.flip(network.logits(mirrored), mirror)

        logits = np.mean(side_by_side(vote, range(first, first + votes)), axis=0)
        presence, texture = logits[*MIDDLE, 1:].mean(axis=(0, 1, 2)).tolist()
        return Estimate(view, hu, self._marked_parts(logits[..., 0], view), presence, 3 + texture)

    def _misses_mm(self, estimate: Estimate) -> float:
        return max(map(estimate.distance_mm, self.marks.inside))

    def _marked_parts(self, logit: np.ndarray, view: View) -> np.ndarray:
        """Return the log odds without the components that no mark lies nearest to."""
        probability = expit(logit)
        parts = found = probability >= probability.max() / 2
        labels, count = ndimage.label(found)
        if count > 1:
            offsets = POSITIONS[found][:, None] - (self.marks.inside - view.centre_mm) / view.scale_mm
            pulls = 1 / (1 + np.einsum("cmi,cmi->mc", offsets, offsets) ** 2)
            parts = np.isin(labels, [np.bincount(labels[found], pull).argmax() for pull in pulls])
        near = dilate(parts, 3) & (parts | ~found)
        return np.where(near, logit, np.minimum(logit, OUTSIDE_LOGIT))

    def _first_view(self) -> View:
        """Return the view of a drawn diameter, or else one around the marks that is wide enough to show lung."""
        if len(ends := self.marks.diameter):
            radius_mm = float(np.linalg.norm(ends[1] - ends[0])) / 2
            return self._showing_marks(View.of_ball(ends.mean(axis=0), radius_mm, self.scan.pixel_mm))
        view = self._showing_marks(View(self.marks.inside.mean(axis=0), _FIRST_SCALE_PIXELS * self.scan.pixel_mm))
        while view.scale_mm < _COARSEST_SCALE_MM / 2.5:
            if (view.read(self.scan)[_INNER] < AERATED_HU).mean() >= _LEAST_AERATED_SHARE:
                break
            view = view.zoomed_out(1.5)
        return view

    def view_for(self, estimate: Estimate) -> View:
        soft = dilate(estimate.part)
        points_mm = estimate.view.centre_mm + POSITIONS[soft] * estimate.view.scale_mm
        view = View.fitting(points_mm, (estimate.probability[soft] + 1e-9) * VOLUMES[soft], self.scan.pixel_mm)
        return self._showing_marks(View(view.centre_mm, min(view.scale_mm, _COARSEST_SCALE_MM)))

    def _showing_marks(self, view: View) -> View:
        farthest_mm = float(np.abs(self.marks.inside - view.centre_mm).max())
        return View(view.centre_mm, max(view.scale_mm, farthest_mm / _FARTHEST_MARK))


def may_be_mass(estimate: Estimate) -> bool:
    """Tell whether an estimate needs the map: a mass that meets other tissue, or what could be a part of one."""
    if estimate.diameter_mm > LARGEST_NODULE_MM:
        return estimate.attached_share > ON_WALL_SHARE
    may_be_part = estimate.diameter_mm > LARGE_MM or estimate.presence < DOUBTED_BELOW
    return may_be_part and estimate.attached_share > _EMBEDDED_SHARE


def reconsidered(
    finder: LesionFinder, estimate: Estimate, chest: TissueMap, network: UNet | None
) -> tuple[LesionFinder, Estimate]:
    """Return the mass that an estimate is or is part of, or else the estimate, with the finder that is to correct it.

    The mass network takes in collapse where a prompt network stops short, so the two draw together.
    Whether there is a lesion follows from the prompt networks and from the map.
    """
    inside_mm = finder.marks.inside[0]
    is_in_mass = bool(chest.has(Tissue.MASS, inside_mm))
    if not is_in_mass and chest.has(Tissue.LUNG | Tissue.MASS, estimate.points_mm).mean() < _RIM_SHARE:
        estimate = replace(estimate, presence=-np.inf)
    if network is None or not (is_in_mass or estimate.diameter_mm > LARGEST_NODULE_MM):
        return finder, estimate
    with_map = replace(finder, networks=(network, finder.networks[0]), chest=chest)
    ball = View.of_ball(inside_mm, float(np.clip(estimate.diameter_mm / 2, *_FIRST_RADII_MM)), finder.scan.pixel_mm)
    mass = with_map.first_estimate(estimate.view if len(finder.marks.diameter) else ball)
    if max(mass.diameter_mm, estimate.diameter_mm) <= LARGEST_NODULE_MM:
        return finder, estimate
    return with_map, replace(mass, presence=estimate.presence, texture=estimate.texture)
