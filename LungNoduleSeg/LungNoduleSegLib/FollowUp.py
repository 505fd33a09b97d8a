"""A CT's comparison with an earlier one, as the scene holds it. It needs no panel."""

import slicer
from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.mrml import earlier_scan
from lungseg.mrml.earlier_scan import header_of
from lungseg.mrml.scene import Volume, while_present
from lungseg.mrml.study import scene_study
from lungseg.progress import Progress
from lungseg.study.comparison import Comparison
from lungseg.study.parts import FOLLOW_UP


class FollowUp:
    """Every call names the later CT."""

    def earlierOf(self, volume: Volume) -> Volume | None:
        """Return the scan that this one has been compared with, if that is still in the scene."""
        return earlier_scan.earlier_volume(scene_study(volume).node)

    def enteredDays(self, volume: Volume) -> float | None:
        return earlier_scan.record_of(scene_study(volume).node).days

    def compare(
        self,
        volume: Volume,
        earlier: Volume,
        days: float | None = None,
        *,
        insist: bool = False,
        progress: Progress | None = None,
    ) -> Comparison | None:
        """Do as ``lungseg.compare`` does, and put the result in the scene. The user's matches with that scan stay."""
        if earlier is volume:
            raise InputError(_("Choose another CT than the current one as the earlier."))
        scene, report = scene_study(volume), while_present(progress, volume, earlier)
        with scene.comparing(earlier, days) as (first, second):
            second.compare_with(first, days, insist=insist, progress=report)
        return self.current(volume)

    def known(self, volume: Volume) -> Comparison | None:
        """Return the comparison if it is up to date, without changing the scene."""
        study = scene_study(volume).current()
        return Comparison(study) if study.state.prior and not FOLLOW_UP.is_stale(study.state) else None

    def current(self, volume: Volume, progress: Progress | None = None) -> Comparison | None:
        """Return the comparison, after bringing it up to date with the outlines and entries of both scans."""
        if (earlier := self.earlierOf(volume)) is None:
            return None
        for scene in map(scene_study, (earlier, volume)):
            if FOLLOW_UP.is_stale(scene.current().state):
                with scene.changing() as study:
                    study.refresh(FOLLOW_UP, progress=while_present(progress, volume, earlier))
        if problem := scene_study(volume).comparisonProblem:
            raise InputError(problem)
        return self.known(volume)

    def enterDays(self, volume: Volume, days: float | None) -> Comparison | None:
        earlier_scan.store_days(scene_study(volume).node, days)
        return self.current(volume)

    def match(self, volume: Volume, earlierNumber: int, laterNumber: int, isSame: bool) -> int:
        """Make or break a match, and return the number that the later lesion has then."""
        with scene_study(volume).changing() as study:
            key = study.lesion(laterNumber).key
            study.match_lesions(earlierNumber, laterNumber, isSame)
            return next(each.number for each in study.lesions if each.key == key)

    def remove(self, volume: Volume) -> None:
        """Take the comparison back, with the earlier values in the guidelines. The outlines stay."""
        with scene_study(volume).changing() as study:
            study.remove_comparison()
        earlier_scan.remove_link(scene_study(volume).node)


def priorOf(volume: Volume) -> Volume | None:
    """Return the latest scan in the scene that DICOM gives to the same patient and an earlier day, with most slices."""
    own, found = header_of(volume), []
    for other in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode") if own.day and own.digests else ():
        header, data = header_of(other), other.GetImageData()
        isScan = other.GetClassName() == volume.GetClassName() and data and min(data.GetDimensions()) > 1
        if isScan and header.digests == own.digests and header.day and own.day and header.day < own.day:
            found.append((header.day, data.GetDimensions()[2], other))
    return max(found, key=lambda each: each[:2])[2] if found else None
