"""The lungs, with their airways and the dense tissue that was recovered."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import ClassVar

from lungseg.ct.from_labels import with_solid_tissue
from lungseg.ct.model import ModelChoice, chosen_model
from lungseg.ct.result import FITTED_METHODS, IMPORTED, LUNG_KEYS, MASS, LungResult, Piece, Points
from lungseg.ct.segment import segment_lungs
from lungseg.ct.settings import LungSettings
from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask
from lungseg.notices import Notice
from lungseg.progress import Progress
from lungseg.study.contribution import AlgorithmType, Contribution, Value
from lungseg.study.part import OrganPart, difference, with_edit, without_keys
from lungseg.study.state import Edit, Snapshot, StudyState
from lungseg.terminology import SEGMENTS

BOTH_LUNGS_NAME = "Both lungs"
_SAME_PIECE_MM = 8.0
"""Another fit of the same scan moves the centre of a piece by a few voxels of the working grid."""
_NAMED_DENSE_ML = 20.0
"""A report does not mention less recovered tissue, which is mostly vessels at the hila."""


class Lungs(OrganPart):
    name, result_type = "lungs", LungResult
    labels: ClassVar = {"right_lung": 1, "left_lung": 2, "airways": 0, "recovered": 0}

    def digest(self, state: StudyState) -> object:
        given = state.lungs.given_lobes if state.lungs else {}
        return super().digest(state), sorted((key, mask.digest) for key, mask in given.items())

    def is_stale(self, state: StudyState) -> bool:
        """The lungs rest on the scan alone."""
        return False

    def settled(self, state: StudyState) -> StudyState:
        """Their edits go with them."""
        if state.lungs is not None or not self.edits(state):
            return state
        return replace(state, edits=without_keys(state.edits, self.labels))

    def compute(self, study: Snapshot, progress: Progress) -> StudyState:
        return self.with_result(study, segment_lungs(study.image, progress=progress))

    def origin(self, state: StudyState, key: str) -> AlgorithmType:
        lungs = self.result(state)
        if lungs.method == IMPORTED:
            return "manual" if key in LUNG_KEYS.values() else "semiautomatic"
        return "semiautomatic" if key in _reshaped(lungs) else super().origin(state, key)

    def edited(self, study: Snapshot, result: LungResult, edits: Mapping[str, Edit]) -> LungResult:
        """Solid tissue that the user paints into a lung counts as recovered, and what they erase no longer does."""
        lungs = super().edited(study, result, edits)
        recovered = lungs.masks.get("recovered")
        for edit in (edits[key] for key in LUNG_KEYS.values() if key in edits):
            painted = replace(lungs, masks={"left_lung": edit.painted} if edit.painted else {})
            solid = with_solid_tissue(study.image, painted).masks.get("recovered")
            recovered = with_edit(recovered, Edit(solid, edit.erased))
        recovered = with_edit(recovered, edits.get("recovered", Edit()))
        masks = {key: mask for key, mask in {**lungs.masks, "recovered": recovered}.items() if mask is not None}
        return replace(lungs, masks=masks)

    def fit(
        self, study: Snapshot, model: ModelChoice, settings: LungSettings | None, progress: Progress | None
    ) -> LungResult:
        return segment_lungs(study.image, model, settings=settings, progress=progress)

    def refitted(self, study: Snapshot, model: ModelChoice, progress: Progress | None) -> StudyState:
        """Return the state with lungs that can take points, as those from a file or a scene cannot."""
        lungs, edits = self.result(study.state), dict(study.state.edits)
        if lungs.corrector is not None or lungs.method not in FITTED_METHODS:
            return study.state
        if (model := chosen_model(model)).name != lungs.model_name:
            raise InputError(f"These lungs were fitted with the model '{lungs.model_name}'. Give it as 'model'.")
        fit = self.fit(study, model, lungs.settings, progress)
        for key in (key for key, each in self.edits(study.state).items() if not each.is_known):
            then = fit.corrected(lungs.lung_points, lungs.not_lung_points, same_pieces(lungs.dropped_pieces, fit))
            now, before = lungs.masks.get(key), then.masks.get(key)
            edits[key] = Edit(difference(now, before), difference(before, now))
        return replace(study.state, lungs=fit, edits=edits)

    def corrected(
        self, study: Snapshot, lung_points: Points, not_lung_points: Points, dropped: Sequence[int]
    ) -> StudyState:
        """Return the state whose lungs honour these points, and note which segments the points have changed."""
        old = self.result(study.state)
        new = old.corrected(lung_points, not_lung_points, dropped)
        changed = [key for key in self.labels if not _is_same(old.masks.get(key), new.masks.get(key))]
        reshaped = [key for key in self.labels if new.is_corrected and key in (*_reshaped(old), *changed)]
        return self.with_result(study, replace(new, reshaped=tuple(reshaped)))

    def describe(self, state: StudyState, lungs: LungResult) -> Contribution:
        volumes_ml = {kind: round(lungs.volumes_ml[kind], 2) for kind in self.labels}
        right_ml, left_ml = (volumes_ml[key] for key in LUNG_KEYS.values())
        both_ml = round(right_ml + left_ml, 2)
        text = f"Lungs: volume {both_ml:.0f} ml (right {right_ml:.0f}, left {left_ml:.0f})"
        if volumes_ml["recovered"] >= _NAMED_DENSE_ML:
            text += f", including {volumes_ml['recovered']:.0f} ml of dense tissue (mass, consolidation or collapse)"
        points = {"lung_points": len(lungs.lung_points), "not_lung_points": len(lungs.not_lung_points)}
        return replace(
            super().describe(state, lungs),
            rows=({BOTH_LUNGS_NAME: {"volume_ml": both_ml}} if state.density else {})
            | {SEGMENTS[kind].name: {"volume_ml": volume} for kind, volume in volumes_ml.items()},
            summary={"both_lungs_ml": both_ml} | {f"{kind}_ml": ml for kind, ml in volumes_ml.items()} | _pieces(lungs),
            sentences=[f"{text}."],
            conclusions=[each.brief for each in map(Notice.of, lungs.warnings) if each.code == "pleural-air"],
            method=lungs.method,
            model=lungs.model_name,
            settings=(asdict(lungs.settings) if lungs.settings else {}) | (points if any(points.values()) else {}),
        )


LUNGS = Lungs()


def same_pieces(pieces: Iterable[Piece], fit: LungResult) -> list[int]:
    """Return the numbers that a fit has for the pieces of another fit, which may have numbered them otherwise."""
    numbers = set()
    for piece in pieces:
        distances_mm = {each.number: math.dist(each.centre_lps, piece.centre_lps) for each in fit.pieces}
        if min(distances_mm.values(), default=math.inf) < _SAME_PIECE_MM:
            numbers.add(min(distances_mm, key=distances_mm.__getitem__))
    return sorted(numbers)


def _reshaped(lungs: LungResult) -> tuple[str, ...]:
    """Of lungs that were corrected outside a study, any segment may have been changed."""
    return lungs.reshaped or (tuple(LUNGS.labels) if lungs.is_corrected and lungs.reshaped is None else ())


def _is_same(one: BoxMask | None, other: BoxMask | None) -> bool:
    return one is other or bool(one and other and one.digest == other.digest)


def _pieces(lungs: LungResult) -> dict[str, Value]:
    """Return the volume of the masses and a line that lists the pieces, if there are any."""
    listed = (
        f"{piece.number}: {piece.side} {piece.kind}, {piece.volume_ml:.1f} ml at LPS "
        f"({', '.join(str(round(at)) for at in piece.centre_lps)}){'' if piece.is_kept else ', dropped'}"
        for piece in lungs.pieces
    )
    masses_ml = sum(piece.volume_ml for piece in lungs.pieces if piece.is_kept and piece.kind == MASS)
    return {"masses_ml": round(masses_ml, 2), "pieces": "; ".join(listed)} if lungs.pieces else {}
