"""The result of ``segment_lungs`` as findings."""

from dataclasses import asdict

import SimpleITK as sitk

from lungseg.ct.result import LungResult
from lungseg.ct.settings import LungSettings
from lungseg.export.findings import Findings, Segment
from lungseg.export.terminology import SEGMENTS

_LABELS = {"right_lung": 1, "left_lung": 2, "airways": 0, "recovered": 0}


def lung_findings(image: sitk.Image, result: LungResult, settings: LungSettings | None = None) -> Findings:
    """``settings`` are those that gave ``result``; None stands for its own."""
    settings = settings or result.settings
    volumes_ml = {kind: round(result.volumes_ml[kind], 2) for kind in _LABELS}
    both_ml = round(volumes_ml["right_lung"] + volumes_ml["left_lung"], 2)
    return Findings(
        image=image,
        segments=[Segment(kind, result.boxes[kind], label=_LABELS[kind]) for kind in _LABELS if kind in result.boxes],
        rows=[{"segment": SEGMENTS[kind].name, "volume_ml": volume} for kind, volume in volumes_ml.items()],
        method=result.method,
        model=result.model_name,
        warnings=result.warnings,
        summary={"both_lungs_ml": both_ml} | {f"{kind}_ml": volume for kind, volume in volumes_ml.items()},
        settings=asdict(settings) if settings else {},
    )


def lung_backdrop(result: LungResult | None) -> list[Segment]:
    return [Segment(kind, mask) for kind, mask in result.boxes.items() if _LABELS[kind]] if result else []
