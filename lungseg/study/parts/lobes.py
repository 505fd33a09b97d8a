"""The lobes, which fill the lungs exactly."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from lungseg.ct.lobes import anatomy
from lungseg.ct.lobes.given import filling
from lungseg.ct.lobes.result import FISSURE_SEARCH, LobeResult
from lungseg.ct.lobes.segment import segment_lobes
from lungseg.ct.result import LUNG_KEYS, LungResult
from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask
from lungseg.progress import Progress
from lungseg.study.contribution import AlgorithmType, Contribution
from lungseg.study.part import OrganPart, difference
from lungseg.study.parts.lungs import LUNGS
from lungseg.study.state import Edit, Snapshot, StudyState


class Lobes(OrganPart):
    name, result_type, needs = "lobes", LobeResult, (LUNGS,)
    labels: ClassVar = {each.key: each.label for each in anatomy.LOBES.values()}

    def given(self, state: StudyState) -> object:
        points = sorted((name, np.round(each, 2).tolist()) for name, each in state.lobe_prompt.points.items())
        return points, state.missing_lobes

    def find(self, study: Snapshot, lungs: LungResult, progress: Progress) -> LobeResult:
        state, brought, points = study.state, lungs.given_lobes, study.state.lobe_prompt.points
        is_as_brought = brought and not any(anatomy.LOBES[each].key in brought for each in state.missing_lobes)
        missing = () if is_as_brought and not points else state.missing_lobes
        return segment_lobes(study.image, lungs, points=points, missing=missing, earlier=state.lobes, progress=progress)

    def origin(self, state: StudyState, key: str) -> AlgorithmType:
        if state.lobes and state.lobes.method != FISSURE_SEARCH and key not in state.edits:
            return "manual"
        side = next(each.side for each in anatomy.LOBES.values() if each.key == key)
        is_steered = state.lobe_prompt.points or state.missing_lobes
        is_corrected = is_steered or LUNGS.origin(state, LUNG_KEYS[side]) != "automatic"
        return "semiautomatic" if is_corrected else super().origin(state, key)

    def edited(self, study: Snapshot, result: LobeResult, edits: Mapping[str, Edit]) -> LobeResult:
        """Paint on another lobe takes from it, and the lobes are then made to fill the lungs again."""
        lungs, shown = LUNGS.result(study.state), dict(super().edited(study, result, edits).masks)
        for key, edit in ((key, each) for key, each in edits.items() if each.painted):
            rests = {other: mask if other == key else difference(mask, edit.painted) for other, mask in shown.items()}
            shown = {other: mask for other, mask in rests.items() if mask is not None}
        masks: dict[str, BoxMask] = {}
        for side, lung in ((side, lungs.masks[key]) for side, key in LUNG_KEYS.items() if key in lungs.masks):
            own = {e.key: shown[e.key] for e in anatomy.LOBES.values() if e.side == side and e.key in shown}
            if not (filled := filling(lung, own, result.grid)):
                raise InputError(
                    "The lobes' segments no longer fill the lungs. Declare a lobe missing in place of deleting it, or "
                    "delete the lobes' segmentation and find the lobes again."
                )
            masks |= filled
        return replace(result, masks=masks, prompt=None)  # The next point must not start from paint.

    def describe(self, state: StudyState, lobes: LobeResult) -> Contribution:
        said = super().describe(state, lobes)
        seen = {f"{name}_fissure_seen_percent": round(100 * share) for name, share in lobes.seen_shares.items()}
        method, model = (lobes.method, lobes.model_name) if lobes.method == FISSURE_SEARCH else ("", "")
        return replace(said, summary={**said.summary, **seen}, method=method, model=model)


LOBES = Lobes()
