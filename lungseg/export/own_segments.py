"""The user's own segments, exported beside what lungseg found."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.export.findings import Findings, Segment
from lungseg.export.terminology import OTHER
from lungseg.imaging.formats import image_stem
from lungseg.imaging.labels import Labels


def own_segment(mask: sitk.Image, name: str) -> Segment:
    """Return a 0/1 mask on any grid as a segment that the user drew."""
    return Segment(OTHER, mask, name, algorithm_type="manual")


def own_segments_of(labels: Labels, path: Path) -> list[Segment]:
    """Return each structure of a mask file. One without a name is called after the file."""
    stem = image_stem(path) or path.name
    structures = [each for each in labels.structures if each.size]
    if not structures:
        raise InputError(f"{path} holds no segment on this scan.")
    return [
        own_segment(
            each.mask.to_image(labels.grid), each.given_name or (f"{stem} {each.value}" if structures[1:] else stem)
        )
        for each in structures
    ]


def with_own_segments(findings: Findings, segments: Sequence[Segment]) -> Findings:
    """Return the findings with these segments too. They are not measured, and plain label maps leave them out."""
    return replace(findings, segments=[*findings.segments, *segments])
