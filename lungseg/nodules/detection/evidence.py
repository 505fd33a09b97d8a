"""All that is known of a candidate after the second look, and the model that weighs it into a probability."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import logit

from lungseg.imaging.hounsfield import AERATED_HU, AIR_HU, SOLID_HU
from lungseg.imaging.masks import dilate
from lungseg.modelfile import SHIPPED, load_model, save_model
from lungseg.nodules.estimate import LARGE_MM, Estimate
from lungseg.nodules.tissue_map import Tissue, TissueMap
from lungseg.nodules.view import POSITIONS

FUSION_FILE, _KIND = "fusion.npz", "candidate fusion"
_MOST_LOG_ODDS = 9.0  # Log odds beyond this say no more.
_MASS_FROM_MM = (25.0, 35.0)  # Below these sizes, the networks of the whole chest also miss true subsolid lesions.


def evidence_of(screen_score: float, estimate: Estimate, chest: TissueMap | None) -> dict[str, float]:
    """Return the two opinions, and what neither has learned enough of. Without a map, nothing speaks against a mass."""
    around = estimate.hu[dilate(dilate(estimate.near), 2) & ~estimate.near & (estimate.hu < SOLID_HU)]
    spreads = np.sqrt(np.linalg.eigvalsh(np.cov(POSITIONS[dilate(estimate.part)].T)) + 0.1)
    size = float(np.log2(estimate.diameter_mm / LARGE_MM))
    tissue_mm = estimate.points_mm[estimate.hu[estimate.part] > AERATED_HU]  # No network marks the air of a cavity.
    mass = chest.mass_share(tissue_mm) if chest else 0.0
    organ = float(chest.has(Tissue.ORGAN | Tissue.VESSEL, estimate.points_mm).mean()) if chest else 0.0
    return {
        "screen": float(np.clip(logit(screen_score), -_MOST_LOG_ODDS, _MOST_LOG_ODDS)),
        "presence": float(np.clip(estimate.presence, -_MOST_LOG_ODDS, _MOST_LOG_ODDS)),
        "size": min(size, 0.0),
        "attached": estimate.attached_share,
        "flat": float(np.log(spreads[1] / spreads[0])),
        "long": float(np.log(spreads[2] / spreads[1])),
        "haze": float(np.median(around) if around.size else SOLID_HU) / -AIR_HU,
        "in an organ": max(2 * organ - 1, 0.0),
        "mass": mass,
        "large but no mass": float(np.interp(estimate.diameter_mm, _MASS_FROM_MM, (0, 1 - mass))) if chest else 0.0,
    }


@dataclass(frozen=True)
class Fusion:
    """A logistic regression. It is calibrated for scans with about as many lesions as in screening."""

    weights: Mapping[str, float]
    bias: float

    def log_odds(self, evidence: Mapping[str, float]) -> float:
        """Return the log odds that a candidate is a lesion."""
        return self.bias + sum(weight * evidence[name] for name, weight in self.weights.items())

    def save(self, path: str | os.PathLike[str], provenance: Mapping[str, Any]) -> None:
        arrays = {"features": list(self.weights), "weights": list(self.weights.values()), "bias": self.bias}
        save_model(path, _KIND, {name: np.array(each) for name, each in arrays.items()}, provenance)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Fusion":
        arrays, _ = load_model(path, _KIND)
        weights = zip(arrays["features"].tolist(), arrays["weights"].tolist(), strict=True)
        return cls(dict(weights), float(arrays["bias"]))


@cache
def shipped_fusion() -> Fusion:
    return Fusion.load(SHIPPED / FUSION_FILE)
