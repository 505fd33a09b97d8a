"""``segment_nodule`` and ``measure_nodule``: one lesion, in a study of its own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import SimpleITK as sitk

from lungseg.ct.from_labels import LungsChoice, plain_lungs
from lungseg.ct.result import Points
from lungseg.guidelines import NoduleFacts
from lungseg.imaging.grid import Grid
from lungseg.nodules.measure import measure_outline
from lungseg.nodules.result import LobePlace, Measurements, NoduleResult
from lungseg.nodules.segment import outline_lesion
from lungseg.progress import Progress
from lungseg.study.parts.lesions import put
from lungseg.study.state import LesionRecord, Prompt, Snapshot, StudyState
from lungseg.study.study import Study


def segment_nodule(
    image: sitk.Image,
    point_lps: Sequence[float] | None = None,
    method: str = "auto",
    *,
    include: Points = (),
    exclude: Points = (),
    diameter: Points | None = None,
    looseness: float = 0.0,
    nodule_type: str | None = None,
    lungs: LungsChoice | None = None,
    progress: Progress | None = None,
) -> NoduleResult:
    """Outline and measure the lesion at a point.

    Parameters
    ----------
    image
        A 3D CT in Hounsfield units.
    point_lps
        A point in the lesion, in LPS millimetres. It may be None if there is a diameter or an include point.
    method
        "auto", or one of the papers' methods in ``METHODS``.
    include, exclude
        Further LPS points. The outline holds the voxel of each include point, and of no exclude point.
    diameter
        The two LPS ends of a line across the lesion, from border to border.
    looseness
        From -1 (tight) to 1 (loose).
    nodule_type
        "solid", "part-solid" or "ground-glass", to overrule the measured type.
    lungs
        A result of ``segment_lungs`` or ``read_labels``, or a label map. They tell the side. What may be a mass
        is outlined with the lungs and the anatomy in view, which are segmented for such a find only.
    progress
        Gets the fraction done and the step's name, and may raise ``Cancelled``.

    Returns
    -------
    NoduleResult
        The mask, the measurements in millimetres and HU, the suspicion and warnings.

    Raises
    ------
    NoLesionError
        If there is nothing to outline at a single point. With a diameter or further points there always is.
    """
    given = None if lungs is None else plain_lungs(image, lungs)
    prompt: dict[str, Any] = {"include": include, "exclude": exclude, "diameter": diameter, "looseness": looseness}
    result = outline_lesion(image, point_lps, method, **prompt, nodule_type=nodule_type, lungs=given, progress=progress)
    return _in_own_study(Snapshot(image, StudyState(given)), result)


def measure_nodule(
    image: sitk.Image,
    mask: sitk.Image,
    *,
    nodule_type: str | None = None,
    lungs: LungsChoice | None = None,
    use_network: bool = True,
) -> NoduleResult:
    """Measure an outline of your own.

    Parameters
    ----------
    image
        A 3D CT in Hounsfield units.
    mask
        The lesion as the voxels other than 0, on any grid.
    nodule_type
        "solid", "part-solid" or "ground-glass", to overrule the measured type.
    lungs
        A result of ``segment_lungs`` or ``read_labels``, or a label map, which tells the side.
    use_network
        With False the type is told without a U-Net, as it is for the papers' own pipelines.

    Returns
    -------
    NoduleResult
        The mask on the image's grid, the measurements in millimetres and HU, the suspicion and warnings.
    """
    result = measure_outline(image, mask, nodule_type=nodule_type, use_network=use_network)
    return _in_own_study(Snapshot(image, StudyState(None if lungs is None else plain_lungs(image, lungs))), result)


def state_of_nodules(
    nodules: Sequence[NoduleResult], names: Sequence[str] | None = None, facts: Sequence[NoduleFacts] | None = None
) -> StudyState:
    """Return a study's state whose accepted lesions are these results."""
    described = zip(nodules, names or [""] * len(nodules), facts or [NoduleFacts()] * len(nodules), strict=True)
    lesions = tuple(
        LesionRecord(number, result, Prompt(result.measurements.centre_lps), entries, name)
        for number, (result, name, entries) in enumerate(described, 1)
    )
    return StudyState(lesions=lesions, last_number=len(lesions))


class _StudyMeasurements(Measurements):
    """They ask their study for the lobe when that is first read, since lobes take far longer than an outline."""

    @cached_property
    def place(self) -> LobePlace:
        study, grid = vars(self).pop("study", (None, None))
        if study is None or not grid.matches(Grid.of(study.image)):  # A scan that has been moved since tells no lobe.
            return self.known_place
        study.locate_lesions()
        return study.nodules[0].measurements.known_place

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy gets the lobe, and not the scan that it would need to find it."""
        values = {name: getattr(self, name) for name in self.__dataclass_fields__} | {"known_place": self.place}
        return Measurements, tuple(values.values())


def _in_own_study(snapshot: Snapshot, result: NoduleResult) -> NoduleResult:
    study = Study.of(snapshot.with_state(put(snapshot.state, LesionRecord(1, result))))
    result = study.state.outlines[1]
    measurements = _StudyMeasurements(**vars(result.measurements))
    vars(measurements)["study"] = study, Grid.of(study.image)
    return replace(result, measurements=measurements)
