"""The structures around the lungs, and the body."""

from typing import ClassVar

from lungseg.anatomy.network import NETWORK_NAME
from lungseg.anatomy.result import NAMES, AnatomyResult
from lungseg.anatomy.segment import anatomy_with
from lungseg.progress import Progress
from lungseg.study.contribution import Contribution
from lungseg.study.part import OrganPart
from lungseg.study.parts.lungs import LUNGS
from lungseg.study.state import Snapshot, StudyState
from lungseg.terminology import BODY, SEGMENTS


class Anatomy(OrganPart):
    name = "anatomy"
    needs = (LUNGS,)
    result_type = AnatomyResult
    labels: ClassVar = {key: 0 if key == BODY else label for label, key in enumerate(NAMES, 1)}

    def compute(self, study: Snapshot, progress: Progress) -> StudyState:
        if study.state.lungs is None:
            return study.state
        return self.with_result(study, anatomy_with(study.image, study.state.lungs, study.memo, progress))

    def contribution(self, study: Snapshot) -> Contribution:
        if (anatomy := study.state.anatomy) is None:
            return Contribution()
        volumes_ml = {key: round(volume, 2) for key, volume in anatomy.volumes_ml.items()}
        return Contribution(
            segments=self.segments(study.state),
            last_label=max(self.labels.values()),
            rows={SEGMENTS[key].name: {"volume_ml": volumes_ml[key]} for key in self.labels if key in anatomy.masks},
            summary={f"{key}_ml": volume for key, volume in volumes_ml.items()},
            warnings=[*anatomy.warnings, *self.edit_warnings(study.state)],
            method=anatomy.method,
            model=NETWORK_NAME,
        )


ANATOMY = Anatomy()
