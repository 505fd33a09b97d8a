"""Which voxels of the lungs count towards their density."""

from lungseg.ct.result import LungResult
from lungseg.imaging.box_mask import BoxMask


def not_parenchyma(lungs: LungResult) -> dict[str, BoxMask]:
    """Return the airways and the masses. Other dense tissue, such as consolidation, is lung that holds no air."""
    return {key: lungs.masks[key] for key in ("airways", "masses") if key in lungs.masks}
