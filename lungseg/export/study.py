"""A study as findings. This is the only route from a CT's results to the writers."""

import copy
from collections.abc import Sequence
from dataclasses import replace

from lungseg.export.findings import FOCAL_KINDS, Findings
from lungseg.study.contribution import Contribution, Row, Segment, unique_name
from lungseg.study.part import Part
from lungseg.study.parts import PARTS
from lungseg.study.parts.follow_up import FOLLOW_UP
from lungseg.study.parts.lesions import LESIONS
from lungseg.study.parts.lobes import LOBES
from lungseg.study.parts.lungs import LUNGS
from lungseg.study.parts.organs import AIRWAYS, ANATOMY, VESSELS
from lungseg.study.parts.search import SEARCH
from lungseg.study.parts.verdicts import VERDICTS
from lungseg.study.state import StudyState
from lungseg.study.study import Study

LESION_PARTS = (LESIONS, SEARCH, VERDICTS, FOLLOW_UP)


def study_findings(
    study: Study,
    *,
    label_lobes: bool = False,
    parts: Sequence[Part] = PARTS,
    warnings: Sequence[str] = (),
    settings: Row | None = None,
) -> Findings:
    """Return what the study holds, brought up to date. A part that was never asked for is left out.

    Parameters
    ----------
    label_lobes
        Whether a label map holds the lobes, as 1 to 5, in place of the lungs. The lesions follow either. It
        holds the anatomy, airways and vessels only if the lungs are not among ``parts``.
    parts
        The parts to report.
    warnings, settings
        Of the job, to stand beside those of the parts.
    """
    study.refresh(*parts)
    return findings_of(study, parts, label_lobes, warnings, settings)


def findings_of(
    study: Study,
    parts: Sequence[Part],
    label_lobes: bool = False,
    warnings: Sequence[str] = (),
    settings: Row | None = None,
) -> Findings:
    """Return the parts as they stand, for a view that cannot wait for stale ones."""
    state, found = study.state, {each: each.contribution(study.snapshot) for each in parts}
    unlabelled = [
        LUNGS if label_lobes and state.lobes and LOBES in parts else LOBES,
        *((ANATOMY, AIRWAYS, VESSELS) if LUNGS in parts else ()),
    ]
    segments, rows, last_label = list[Segment](), dict[str, Row](), 0
    for part, each in found.items():
        is_labelled = part not in unlabelled
        segments += [replace(e, label=e.label and is_labelled * (last_label + e.label)) for e in each.segments]
        last_label += each.last_label * is_labelled
        rows |= {name: {**rows.get(name, {}), **row} for name, row in each.rows.items()}
    shown = _with_looks(segments, state)
    names = {old.name: new.name for old, new in zip(segments, shown, strict=True)}
    problems = [state.problems[each.name] for each in parts if each.name in state.problems]
    said: list[Contribution] = list(found.values())
    lungs = LUNGS.segments(state) if state.lungs and LUNGS not in parts else []
    return Findings(
        image=study.image,
        segments=sorted(shown, key=lambda each: each.kind not in FOCAL_KINDS),
        rows=[{"segment": names.get(name, name), **row} for name, row in rows.items()],
        method=", ".join(each.method for each in said if each.method) or "none",
        model=", ".join(each.model for each in said if each.model) or "none",
        warnings=list(dict.fromkeys([*warnings, *(text for each in said for text in each.warnings), *problems])),
        summary={key: value for each in said for key, value in each.summary.items()},
        categories=[category for each in said for category in each.categories],
        settings={key: value for each in said for key, value in each.settings.items()} | dict(settings or {}),
        backdrop=[each for each in lungs if each.label],
        sentences=[sentence for each in said for sentence in each.sentences],
        conclusions=[sentence for each in said for sentence in each.conclusions],
        sections=[section for each in said for section in each.sections],
        study=copy.copy(study),
        lesions={each.name: lesion for each in shown if (lesion := state.lesion_with(each.key))},
        assessment=state.assessment if VERDICTS in parts else None,
    )


def _with_looks(segments: Sequence[Segment], state: StudyState) -> list[Segment]:
    """Give the segments the names and colours that the user chose."""
    shown: list[Segment] = []
    for each in segments:
        if look := state.looks.get(each.key):
            taken = [other.name for other in (*segments, *shown) if other is not each]
            name = unique_name(look.name, taken) if look.name else each.name
            each = replace(each, name=name, own_style=replace(each.style, colour=look.colour or each.style.colour))
        shown.append(each)
    return shown
