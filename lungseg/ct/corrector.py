"""What one segmentation found, kept so that corrections need not start over."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from lungseg.ct.correct import CorrectionPoint, exclude, include
from lungseg.ct.fitted_lungs import FittedLungs
from lungseg.ct.native import NativeDrawing
from lungseg.ct.network import Evidence
from lungseg.ct.pieces import CoarseLungs, CoarsePiece
from lungseg.ct.result import MASS, LungResult, Piece, Points
from lungseg.ct.settings import LungSettings
from lungseg.errors import InputError
from lungseg.imaging.anatomy import SIDE_NAMES
from lungseg.imaging.grid import Point, as_point
from lungseg.imaging.masks import deepest_index
from lungseg.threads import one_blas_thread


@dataclass(frozen=True, eq=False)
class FitCorrector:
    drawing: NativeDrawing
    evidence: Evidence
    fitted: FittedLungs
    first: CoarseLungs
    method: str
    model_name: str
    warnings: tuple[str, ...]
    settings: LungSettings
    centres: dict[CoarsePiece, Point] = field(default_factory=dict)
    """Those of the first pieces, once they are known."""

    @one_blas_thread()
    def corrected(self, lung_points: Points, not_lung_points: Points, dropped: Collection[int]) -> LungResult:
        """Return the first result without the dropped pieces, and then with each point applied in turn."""
        scan, fitted, count = self.drawing.scan, self.fitted, len(self.first.pieces)
        for number in dropped:
            if number not in range(1, count + 1):
                raise InputError(f"These lungs have no piece {number} to drop. To undo a point, leave it out instead.")
        inside, outside = (tuple(map(as_point, points)) for points in (lung_points, not_lung_points))
        lung_spots, other_spots = (
            [CorrectionPoint.of(point, scan, fitted) for point in each] for each in (inside, outside)
        )
        numbers = [number for number in range(1, count + 1) if number not in dropped]
        states = [CoarseLungs(self.first.aerated, tuple(self.first.pieces[number - 1] for number in numbers))]
        for spot in lung_spots:
            states.append(include(spot, states[-1], scan, self.evidence, self.fitted))
            fitted = fitted.moved_past(spot.lps, is_inside=True)
        for spot in other_spots:
            states.append(exclude(spot, states[-1], lung_spots))
            fitted = fitted.moved_past(spot.lps, is_inside=False)
        changes_ml = (np.abs(np.diff(list(map(_voxel_count, states)))) * scan.grid.voxel_mm3 / 1000).tolist()

        final = states[-1]
        numbers += range(count + 1, count + 1 + len(final.pieces) - len(numbers))
        pieces = dict(zip(numbers, final.pieces, strict=True)) | {int(n): self.first.pieces[n - 1] for n in dropped}
        rows = (self._piece(n, each, n not in dropped) for n, each in sorted(pieces.items()) if each.mask.voxels.any())
        return LungResult(
            self.drawing.grid,
            self.drawing.masks(final),
            self.method,
            self.model_name,
            self.warnings,
            self.settings,
            fitted.surface,
            inside,
            outside,
            pieces=tuple(rows),
            added_ml=tuple(changes_ml[: len(inside)]),
            removed_ml=tuple(changes_ml[len(inside) :]),
            corrector=self,
        )

    def _piece(self, number: int, piece: CoarsePiece, is_kept: bool) -> Piece:
        drawing, centre = self.drawing, self.centres.get(piece) or self._centre(piece)
        if piece in self.first.pieces:
            self.centres[piece] = centre
        volume_ml = int(np.count_nonzero(drawing.piece(piece).dense.voxels)) * drawing.grid.voxel_mm3 / 1000
        side, is_added = SIDE_NAMES[piece.side], number > len(self.first.pieces)
        return Piece(number, side, piece.kind, volume_ml, centre, piece.mass_probability, is_kept, is_added)

    def _centre(self, piece: CoarsePiece) -> Point:
        core = piece.mask.voxels
        if piece.kind == MASS:  # The consolidation beyond a tumour is often thicker than the tumour itself.
            odds = self.evidence.mass[piece.mask.box]
            core = core & (odds >= np.median(odds[core]))
        return as_point(self.drawing.scan.grid.cropped(piece.mask.box).to_lps(deepest_index(core)))


def _voxel_count(coarse: CoarseLungs) -> int:
    return int(np.count_nonzero(coarse.aerated) + sum(np.count_nonzero(piece.mask.voxels) for piece in coarse.pieces))
