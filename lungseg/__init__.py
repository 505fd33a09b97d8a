"""Lungs, nodules and lung fields in chest images. A research tool, not a medical device.

Images are ``SimpleITK.Image`` and points are LPS millimetres. Names load on first use, so importing is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from lungseg.errors import Cancelled as Cancelled
from lungseg.errors import InputError as InputError
from lungseg.errors import NoLesionError as NoLesionError

if TYPE_CHECKING:
    from lungseg.airways.segment import segment_airways as segment_airways
    from lungseg.airways.vessels import segment_vessels as segment_vessels
    from lungseg.anatomy.segment import segment_anatomy as segment_anatomy
    from lungseg.ct.density.measure import measure_density as measure_density
    from lungseg.ct.density.thresholds import DensityThresholds as DensityThresholds
    from lungseg.ct.from_labels import lungs_from_labels as lungs_from_labels
    from lungseg.ct.lobes.segment import segment_lobes as segment_lobes
    from lungseg.ct.segment import segment_lungs as segment_lungs
    from lungseg.imaging.label_files import read_labels as read_labels
    from lungseg.imaging.read import read_image as read_image
    from lungseg.nodules.detection.detect import detect_nodules as detect_nodules
    from lungseg.study.calls import measure_nodule as measure_nodule
    from lungseg.study.calls import segment_nodule as segment_nodule
    from lungseg.study.comparison import compare as compare
    from lungseg.study.registration import register as register
    from lungseg.study.study import Study as Study
    from lungseg.xray.segment import segment_xray as segment_xray

__version__ = "0.3.0"

# A public name stands here for Python and above for type checkers. A test keeps the two lists equal.
_HOMES = {
    "DensityThresholds": "lungseg.ct.density.thresholds",
    "Study": "lungseg.study.study",
    "compare": "lungseg.study.comparison",
    "detect_nodules": "lungseg.nodules.detection.detect",
    "lungs_from_labels": "lungseg.ct.from_labels",
    "measure_density": "lungseg.ct.density.measure",
    "measure_nodule": "lungseg.study.calls",
    "read_image": "lungseg.imaging.read",
    "read_labels": "lungseg.imaging.label_files",
    "segment_airways": "lungseg.airways.segment",
    "segment_anatomy": "lungseg.anatomy.segment",
    "segment_lobes": "lungseg.ct.lobes.segment",
    "register": "lungseg.study.registration",
    "segment_lungs": "lungseg.ct.segment",
    "segment_nodule": "lungseg.study.calls",
    "segment_vessels": "lungseg.airways.vessels",
    "segment_xray": "lungseg.xray.segment",
}

if not TYPE_CHECKING:
    __all__ = ["Cancelled", "InputError", "NoLesionError", *_HOMES]

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'lungseg' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return sorted(__all__)
