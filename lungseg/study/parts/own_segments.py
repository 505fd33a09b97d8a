"""The user's own segments, exported beside what lungseg found."""

from collections.abc import Sequence
from dataclasses import replace

import SimpleITK as sitk

from lungseg.imaging.grid import Grid
from lungseg.imaging.mask_geometry import volume_ml
from lungseg.study.contribution import Contribution, Row, Segment, unique_name
from lungseg.study.part import Part
from lungseg.study.state import OwnSegment, StudyState
from lungseg.terminology import OTHER, SEGMENTS, kind_from_terminology


class OwnSegments(Part):
    """In a label map they follow all others, and win where they overlap."""

    name = "own_segments"

    def describe(self, state: StudyState, own: Sequence[OwnSegment]) -> Contribution:
        segments, rows = list[Segment](), dict[str, Row]()
        organs = [key for each in vars(state).values() for key in getattr(each, "masks", ()) if key in SEGMENTS]
        taken = [*(SEGMENTS[key].name for key in organs), *state.names.values()]
        for label, each in enumerate(own, 1):
            name = unique_name(each.name, [*taken, *rows])
            style = kind_from_terminology(name, each.terminology)
            style = replace(style, colour=each.colour or style.colour)
            segments.append(Segment(OTHER, each.mask, name, label=label, algorithm_type="manual", own_style=style))
            rows[name] = {"volume_ml": round(volume_ml(sitk.GetArrayViewFromImage(each.mask), Grid.of(each.mask)), 3)}
        return Contribution(segments=segments, last_label=len(segments), rows=rows)


OWN_SEGMENTS = OwnSegments()
