"""``segment_xray``: from a chest radiograph to lung fields, heart and cardiothoracic ratio."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.imaging.labels import image_like
from lungseg.imaging.notes import has_spacing, warnings_of
from lungseg.progress import Progress, span
from lungseg.xray.drawing import draw_labels
from lungseg.xray.film import Film
from lungseg.xray.fit import Fit, Search
from lungseg.xray.group_rule import group_at_ratio, group_by_rule
from lungseg.xray.layout import FINEST, LEFT_OUTLINE, ORGANS, RIGHT_OUTLINE, STANDARD
from lungseg.xray.model import ModelChoice, chosen_model
from lungseg.xray.orient import Chest, find_chest
from lungseg.xray.prepare import Plane, plane_axes, working_plane
from lungseg.xray.result import Pins, XrayResult
from lungseg.xray.settings import GROUPS, XraySettings, reported_group
from lungseg.xray.sizes import measure_masks

_NO_CHEST_LOGIT, _DOUBTFUL_LOGIT = -1.0, 1.0  # A diseased chest can score low, so neither refuses by itself.
_NO_CHEST_ABNORMAL_SHARE, _DOUBTFUL_ABNORMAL_SHARE = 0.22, 0.25  # A normal lung hides less of its border.
_NO_CHEST = "No chest was found. Choose a frontal radiograph that shows both lungs."
_CUT_OFF_SHARE = 0.015  # An outline may pass the edge by this share through its own error.
_CHEST_WIDTHS_MM = (50, 500)  # They span a newborn to a large adult. Outside them, the pixel size is wrong.


def segment_xray(
    image: sitk.Image,
    model: ModelChoice = None,
    *,
    settings: XraySettings | None = None,
    progress: Progress | None = None,
) -> XrayResult:
    """Outline both lung fields and the heart on a frontal radiograph.

    Parameters
    ----------
    image
        A 2D image, or a volume with one slice. A spacing of exactly 1 mm counts as unknown.
    model
        A file from ``lungseg train-xray``, or None for the shipped model.
    settings
        The choices of the search, or None for the defaults.
    progress
        Called with the share that is done and the name of the step. It may raise ``Cancelled``.

    Returns
    -------
    XrayResult
        Labels on the image's grid, the cardiothoracic ratio, widths in millimetres and areas in square centimetres.
    """
    report, settings = span(progress), settings or XraySettings()
    report(0.0, "Finding the chest")
    plane, model = working_plane(Plane.of(image)), chosen_model(model)
    appearance = model.appearance
    chest = find_chest(plane, appearance.locator, span(progress, 0.2, 0.5))
    film = Film(chest.plane.pixels)
    first = appearance.locator.outline(film, chest.points)

    report(0.5, "Fitting the shape model")
    route = settings.route
    group = GROUPS.index(settings.group) if settings.group else appearance.grouper.group(route, film, first)
    start = model.layout.convert(first, STANDARD)
    search = Search(film, model.layout, model.of_group(route, group), appearance.boundary, settings, start)
    blank = sitk.Image(image.GetSize(), sitk.sitkUInt8)
    blank.CopyInformation(image)
    result = Fitter(blank, warnings_of(image), chest, search, None if route == "none" else group, model.name).result({})
    report(1.0, "Done")
    return result


@dataclass(frozen=True)
class Fitter:
    """All that a result needs to be fitted again. ``image`` is blank, and has only the radiograph's geometry."""

    image: sitk.Image
    file_warnings: tuple[str, ...]
    chest: Chest
    search: Search
    group: int | None
    """None leaves it to the rule, on the final outlines."""
    model_name: str

    def result(self, moved_lps: Pins) -> XrayResult:
        plane, layout, pins = self.chest.plane, self.search.layout, self._pins(moved_lps)
        fit = replace(self.search, pins=pins).run()
        if not pins:
            self._check_is_chest(fit)
        landmarks = layout.convert(fit.points, FINEST)
        for index, point in pins.items():
            landmarks[index] = point
        native = Plane.of(self.image)
        outlines = native.points(plane.lps(fit.points))
        values = (2, 1, 3) if self.chest.sides_swapped else (1, 2, 3)
        drawn = draw_labels(outlines, FINEST, tuple(native.size.tolist()), values)
        labels = image_like(drawn.reshape(self.image.GetSize()[::-1]), self.image)
        boxes = _boxes(labels, outlines, values)
        across = plane.to_lps[0] @ np.linalg.pinv(native.to_lps[:2]) * native.spacing
        nearest = int(np.abs(across).argmax())
        tilt_degrees = round(float(np.degrees(np.arctan(across[1 - nearest] / across[nearest]))), 3) + 0.0
        chest_width = float(np.ptp(fit.points[FINEST.lungs, 0]) * plane.spacing[0])
        in_mm = has_spacing(self.image) and _CHEST_WIDTHS_MM[0] <= chest_width <= _CHEST_WIDTHS_MM[1]
        sizes = measure_masks(boxes, plane_axes(self.image)[nearest], in_mm, tilt_degrees)
        by_rule = group_at_ratio(GROUPS[group_by_rule(fit.points, FINEST)], sizes.cardiothoracic_ratio)
        return XrayResult(
            **vars(sizes),
            labels=labels,
            boxes=boxes,
            group=reported_group(by_rule if self.group is None else GROUPS[self.group]),
            landmarks_lps=plane.lps(landmarks),
            abnormal=layout.convert(fit.abnormal[:, None].astype(float), FINEST)[:, 0] > 0.5,
            warnings=(*self.file_warnings, *self.chest.warnings, *self._doubts(fit, chest_width, in_mm)),
            model_name=self.model_name,
            _refit=self.result,
        )

    def _pins(self, moved_lps: Pins) -> dict[int, np.ndarray]:
        pins, film = {}, self.search.film
        for index, lps in moved_lps.items():
            if index not in range(self.search.layout.size) or np.shape(lps) != (3,):
                raise InputError(f"Give landmarks 0 to {self.search.layout.size - 1}, each with three LPS coordinates.")
            pins[index] = self.chest.plane.points(np.asarray(lps, float))
            if not film.holds(pins[index], margin=film.size.max() / 4):
                raise InputError(
                    f"Landmark {index} lies outside the radiograph. Move it onto the border it belongs to."
                )
        return pins

    def _check_is_chest(self, fit: Fit) -> None:
        """Refuse a picture on which neither lung shows. One alone may be hidden altogether."""
        hidden = min(fit.abnormal[FINEST.organs[lung]].mean() for lung in (RIGHT_OUTLINE, LEFT_OUTLINE))
        if hidden > _NO_CHEST_ABNORMAL_SHARE * (1 if self.chest.logit < _NO_CHEST_LOGIT else 2):
            raise InputError(_NO_CHEST)

    def _doubts(self, fit: Fit, chest_width: float, in_mm: bool) -> Iterator[str]:
        if self.chest.logit < _DOUBTFUL_LOGIT:
            yield "This does not look like the frontal chest radiographs that the model knows. Check the outlines."
        native, margin = Plane.of(self.image), _CUT_OFF_SHARE * chest_width
        names = ("left", "right") if self.chest.sides_swapped else ("right", "left")
        for lung in (RIGHT_OUTLINE, LEFT_OUTLINE):
            points = native.points(self.chest.plane.lps(fit.points[FINEST.organs[lung]]))
            if (np.maximum(-points, points - native.size) * native.spacing).max() > margin:
                yield f"The {names[lung]} lung is cut off by the edge of the picture, so its area is too small."
            if fit.abnormal[FINEST.organs[lung]].mean() > _DOUBTFUL_ABNORMAL_SHARE:
                yield f"Much of the {names[lung]} lung's border is hidden, and was estimated. Check its outline."
        if has_spacing(self.image) and not in_mm:
            yield f"The pixel size would make this chest {chest_width:.0f} mm wide, so no millimetres are given."


def _boxes(labels: sitk.Image, outlines: np.ndarray, values: tuple[int, int, int]) -> dict[str, sitk.Image]:
    """Return each organ, cropped to its outline on the pixels of ``labels``."""
    boxes, size = {}, labels.GetSize()
    for organ, value in sorted(enumerate(values), key=lambda pair: pair[1]):
        box = [slice(None)] * len(size)
        for axis, along in zip(plane_axes(labels), outlines[FINEST.organs[organ]].T, strict=True):
            start = int(np.clip(along.min() - 2, 0, size[axis] - 1))
            box[axis] = slice(start, int(np.clip(along.max() + 3, start + 1, size[axis])))
        boxes[ORGANS[value - 1]] = labels[tuple(box)] == value
    if not all(sitk.GetArrayViewFromImage(box).any() for box in boxes.values()):
        raise InputError(_NO_CHEST)
    return boxes
