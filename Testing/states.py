"""Telling whether two studies hold the same, whatever the boxes of their masks."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass

import numpy as np
import SimpleITK as sitk

from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.mask_geometry import cropped
from lungseg.notices import Notice


def plain(value):
    """All that is stored of a value, as plain data to compare."""
    if isinstance(value, BoxMask):
        return value.digest
    if isinstance(value, sitk.Image):
        return sitk.Hash(cropped(value)), plain(Grid.of(cropped(value)))
    if isinstance(value, Grid):
        return value.shape, np.round(value.corners_lps, 3).tolist()
    if is_dataclass(value):
        stored = (each.name for each in fields(value) if each.metadata.get("stored", True))
        return {name: plain(getattr(value, name)) for name in stored}
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, Notice):
        return str(value), value.code, value.audience, value.brief
    return value.tolist() if isinstance(value, np.ndarray) else value


def said(findings):
    """All that findings tell a writer."""
    names = ("segments", "rows", "summary", "categories", "warnings", "sentences", "settings", "method", "model")
    return {name: plain(getattr(findings, name)) for name in names}
