"""The trained parts of outlining and of suspicion.

Each model is a committee with a member for each fold of the patients. A member never saw its own fold, so the shipped
files also give the cross-validated figures.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit

from lungseg.learning.perceptron import Perceptron
from lungseg.learning.unet import UNet
from lungseg.modelfile import SHIPPED, load_model, prefixed, save_model
from lungseg.nodules.view import CHANNELS

OUTLINE_FILE, SUSPICION_FILE = "outline.npz", "suspicion.npz"
MODEL_NAME = "LIDC-IDRI nodules"
_OUTLINE_KIND, _SUSPICION_KIND = "nodule outline", "nodule suspicion"
_OUTLINE_VERSION = _SUSPICION_VERSION = 2
_BORDER_INPUTS, _PRESENCE_INPUTS = ("border features",), ("presence features",)

FilePath = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class OutlineModel:
    networks: tuple[UNet, ...]
    border: tuple[Perceptron, ...]
    presence: tuple[Perceptron, ...]

    def held_out(self, fold: int) -> "OutlineModel":
        return OutlineModel((self.networks[fold],), (self.border[fold],), (self.presence[fold],))

    def save(self, path: FilePath, provenance: Mapping[str, Any]) -> None:
        arrays = {"members": np.array(len(self.networks))}
        for fold, network in enumerate(self.networks):
            arrays |= prefixed(f"unet{fold}", network.to_arrays())
            arrays |= prefixed(f"border{fold}", self.border[fold].to_arrays(_BORDER_INPUTS))
            arrays |= prefixed(f"presence{fold}", self.presence[fold].to_arrays(_PRESENCE_INPUTS))
        save_model(path, _OUTLINE_KIND, arrays, provenance, _OUTLINE_VERSION)

    @classmethod
    def load(cls, path: FilePath) -> "OutlineModel":
        arrays, _ = load_model(path, _OUTLINE_KIND, _OUTLINE_VERSION)
        folds = range(int(arrays["members"]))
        return cls(
            tuple(UNet.from_arrays(arrays.part(f"unet{fold}"), CHANNELS) for fold in folds),
            tuple(Perceptron.from_arrays(arrays.part(f"border{fold}"), _BORDER_INPUTS) for fold in folds),
            tuple(Perceptron.from_arrays(arrays.part(f"presence{fold}"), _PRESENCE_INPUTS) for fold in folds),
        )


@dataclass(frozen=True, eq=False)
class SuspicionModel:
    features: tuple[str, ...]
    members: tuple[Perceptron, ...]
    calibration: np.ndarray
    """The gradient and intercept that turn the members' mean log odds into calibrated ones."""

    def held_out(self, fold: int) -> "SuspicionModel":
        return SuspicionModel(self.features, (self.members[fold],), self.calibration)

    def rate(self, appearance: Mapping[str, float]) -> float:
        row = np.array([[appearance[name] for name in self.features]])
        return float(expit(np.polyval(self.calibration, np.mean([each.logit(row) for each in self.members]))))

    def save(self, path: FilePath, provenance: Mapping[str, Any]) -> None:
        arrays = {"features": np.array(self.features), "calibration": self.calibration}
        arrays["members"] = np.array(len(self.members))
        for fold, member in enumerate(self.members):
            arrays |= prefixed(f"member{fold}", member.to_arrays(self.features))
        save_model(path, _SUSPICION_KIND, arrays, provenance, _SUSPICION_VERSION)

    @classmethod
    def load(cls, path: FilePath) -> "SuspicionModel":
        arrays, _ = load_model(path, _SUSPICION_KIND, _SUSPICION_VERSION)
        features, folds = tuple(arrays["features"].tolist()), range(int(arrays["members"]))
        members = (Perceptron.from_arrays(arrays.part(f"member{fold}"), features) for fold in folds)
        return cls(features, tuple(members), arrays["calibration"])


@cache
def shipped_outline_model() -> OutlineModel:
    return OutlineModel.load(SHIPPED / OUTLINE_FILE)


@cache
def shipped_suspicion_model() -> SuspicionModel:
    return SuspicionModel.load(SHIPPED / SUSPICION_FILE)
