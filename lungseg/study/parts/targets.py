"""The ITV holds the GTV in every phase, the CTV grows from that, and the PTV from the CTV."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid, as_point
from lungseg.imaging.mask_geometry import volume_ml
from lungseg.imaging.masks import components
from lungseg.notices import Notice
from lungseg.planning.barriers import BARRIERS, barriers_in
from lungseg.planning.margins import Margins, expanded
from lungseg.planning.result import Motion, Targets
from lungseg.progress import Progress, span
from lungseg.study.breathing import Breathing
from lungseg.study.contribution import AlgorithmType, Contribution
from lungseg.study.part import OrganPart, difference, with_edit
from lungseg.study.parts.organs import ANATOMY
from lungseg.study.state import Edit, Snapshot, StudyState
from lungseg.study.tumours import tumours_digest, tumours_of
from lungseg.terminology import SEGMENTS
from lungseg.threads import side_by_side

ITV, CTV, PTV = "itv", "ctv", "ptv"
AXES = ("left-right", "anterior-posterior", "superior-inferior")
_NO_GTV = (
    "There is no GTV to make targets from. Outline or accept the tumour first; a lesion that was entered as benign or "
    "as no cancer does not count."
)
_NO_BARRIERS = Notice("The anatomy is not known, so the CTV does not stop at bone or vessels.", "no-barriers")
# Two outlines of neighbours overlap by this much without any invasion.
_INVADED_ML = 0.5


class TargetVolumes(OrganPart):
    """What the user paints on one target goes into the next. A painted target stays even without its margin."""

    name, result_type, needs = "targets", Targets, (ANATOMY,)
    labels: ClassVar = dict.fromkeys((ITV, CTV, PTV), 0)

    def given(self, state: StudyState) -> object:
        edits = [(key, [mask and mask.digest for mask in vars(e).values()]) for key, e in self.edits(state).items()]
        return tumours_digest(state), state.margins, state.breathing and state.breathing.digest, edits

    def is_wanted(self, state: StudyState) -> bool:
        return bool(state.margins != Margins() or state.breathing or self.edits(state))

    def is_complete(self, state: StudyState) -> bool:
        """Tell whether each target that was asked for is there. In a scene, the user may have deleted its segment."""
        sources = {ITV: state.breathing, CTV: state.margins.ctv_mm, PTV: state.margins.ptv_mm}
        return all(state.targets and key in state.targets.masks for key, each in sources.items() if each is not None)

    def asked(self, state: StudyState) -> StudyState:
        """Return the state in which the targets count as asked for, if there is anything to make them from."""
        return self.dropped(state) if self.is_wanted(state) and self.name not in state.bases else state

    def origin(self, state: StudyState, key: str) -> AlgorithmType:
        """A target rests on the user's GTV and margins."""
        return "semiautomatic"

    def compute(self, study: Snapshot, progress: Progress) -> StudyState:
        state, grid = study.state, Grid.of(study.image)
        if not self.is_wanted(state):
            return self.with_result(study, Targets(grid, {}))
        if state.margins.ctv_mm and state.lungs and state.anatomy is None:
            study = study.with_state(state := ANATOMY.attempted(study, span(progress, 0.0, 0.7)))
        progress(0.7, "Drawing the targets")
        tumours, masks, motions, warnings = gross_masks(state, grid), {}, dict[str, Motion](), list[str]()
        inner = gtv = BoxMask.union(list(tumours.values()))
        for key, margin_mm in ((ITV, None), (CTV, state.margins.ctv_mm), (PTV, state.margins.ptv_mm)):
            if key == ITV and state.breathing:
                grown, motions = _internal_target(tumours, state.breathing, grid)
                warnings += [*state.breathing.warnings, *_gap_warnings(gtv, grown)]
            elif key == CTV and margin_mm:
                grown, said = _clinical_target(study, inner, margin_mm)
                warnings += said
            elif margin_mm is not None or key in state.edits:
                grown = expanded(inner, grid, margin_mm or 0.0)
            else:
                continue
            if (edited := with_edit(grown, state.edits.get(key, Edit()))) is None:
                raise InputError(f"All of the {SEGMENTS[key].name} was erased. Undo that, or delete its segment.")
            warnings += _cover_warnings(SEGMENTS[key].name, edited, inner, grid)
            inner = masks[key] = edited
        return self.with_result(study, Targets(grid, masks, tuple(warnings), motions, volume_ml(gtv.voxels, grid)))

    def describe(self, state: StudyState, targets: Targets) -> Contribution:
        if not targets.masks:
            return Contribution()
        said, volumes_ml = super().describe(state, targets), targets.volumes_ml
        columns = [f"motion_{axis.replace('-', '_')}_mm" for axis in AXES]
        motions = {
            name: {column: round(mm, 1) for column, mm in zip(columns, range_mm, strict=True)}
            for name, range_mm in _ranges_mm(state).items()
        }
        keys = (key for key in self.labels if key in targets.masks)
        listed = "; ".join(f"{SEGMENTS[key].name} {volumes_ml[key]:.1f} ml, {recipe(state, key)}" for key in keys)
        return replace(
            said,
            rows={**said.rows, **motions},
            summary={"gtv_ml": round(targets.gtv_ml, 2), **said.summary},
            sentences=[*motion_sentences(state), f"Targets: GTV {targets.gtv_ml:.1f} ml; {listed}."],
            settings={f"{name[:3]}_margin_mm": mm for name, mm in vars(state.margins).items() if mm is not None}
            | ({"phases": len(state.breathing.phases)} if state.breathing else {}),
        )


TARGETS = TargetVolumes()


def gross_masks(state: StudyState, grid: Grid) -> dict[tuple[str, str], BoxMask]:
    """Return each part of the GTV by its key and name, or say that there is none."""
    masks = {(each.key, each.name): mask for each in tumours_of(state) if (mask := each.on(grid))}
    if not masks:
        raise InputError(_NO_GTV)
    return masks


def recipe(state: StudyState, key: str) -> str:
    """Say how a target was made."""
    if key == ITV:
        text = f"the GTV in {len(state.breathing.phases)} phases" if state.breathing else "the GTV"
    else:
        inner = [SEGMENTS[each].name for each in (ITV, CTV) if each != key and each in TARGETS.result(state).masks]
        margin_mm = getattr(state.margins, f"{key}_mm") or 0
        text = f"the {inner[-1] if inner else 'GTV'} plus {margin_mm:g} mm"
        text += " up to bone, heart and great vessels" * bool(key == CTV and margin_mm and state.anatomy)
    return text + " with your painting" * (key in state.edits)


def motion_sentences(state: StudyState) -> list[str]:
    return [
        f"{name} moves {z:.1f} mm {AXES[2]}, {y:.1f} mm {AXES[1]} and {x:.1f} mm {AXES[0]}."
        for name, (x, y, z) in _ranges_mm(state).items()
    ]


def _ranges_mm(state: StudyState) -> dict[str, tuple[float, ...]]:
    motions = state.targets.motions if state.targets else {}
    return {each.name: motions[each.key].range_mm for each in tumours_of(state) if each.key in motions}


def _internal_target(
    tumours: Mapping[tuple[str, str], BoxMask], breathing: Breathing, grid: Grid
) -> tuple[BoxMask, dict[str, Motion]]:
    carried, motions = list(tumours.values()), {}
    for (key, name), mask in tumours.items():
        if (track := breathing.track_of(mask, grid)) is None:
            raise InputError(
                f"{name} lies outside what was followed through the phases, so there is no ITV, CTV or PTV. "
                "Give the phases again."
            )
        carried += side_by_side(lambda each: track.carried(mask, grid, each), range(len(breathing.phases)))  # noqa: B023
        centre, shifts = track.shifts_mm(mask, grid)
        range_mm = np.ptp([*shifts, np.zeros(3)], axis=0)
        motions[key] = Motion(tuple(map(as_point, centre + shifts)), tuple(range_mm.tolist()))
    return BoxMask.union(carried).tight(), motions


def _clinical_target(study: Snapshot, inner: BoxMask, margin_mm: float) -> tuple[BoxMask, list[str]]:
    grid, lungs, anatomy = Grid.of(study.image), study.state.lungs, study.state.anatomy
    if lungs is None or anatomy is None:
        return expanded(inner, grid, margin_mm), [_NO_BARRIERS]
    grown = expanded(inner, grid, margin_mm, lambda box: barriers_in(box, study.image, lungs, anatomy))
    shared = {key: np.logical_and(*inner.overlap(anatomy.masks[key])).sum() for key in BARRIERS if key in anatomy.masks}
    names = [SEGMENTS[key].name.lower() for key, count in shared.items() if count * grid.voxel_mm3 > 1000 * _INVADED_ML]
    text = f"The tumour overlaps these, and the CTV has no margin within them: {', '.join(names)}."
    return grown, [Notice(f"{text} If they are invaded, paint it.", "invaded-barrier", brief=text)] * bool(names)


def _gap_warnings(gtv: BoxMask, itv: BoxMask) -> Iterator[str]:
    if len(components(itv.voxels)[1]) > len(components(gtv.voxels)[1]):
        yield Notice("The ITV has gaps, since a tumour moves by more than its size from phase to phase.", "itv-gaps")


def _cover_warnings(name: str, target: BoxMask, inner: BoxMask, grid: Grid) -> Iterator[str]:
    if difference(inner, target):
        yield Notice(f"A part of the target that the {name} grows from was erased from it.", f"uncovered-{name}")
    if any(side.start == 0 or side.stop == size for side, size in zip(target.tight().box, grid.shape, strict=True)):
        yield Notice(f"The {name} reaches the edge of the scan, and may be cut off.", "target-cut-off")
