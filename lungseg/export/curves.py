"""The paths to the lesions as Slicer's markups curves, which its Endoscopy module can fly through."""

import json
from pathlib import Path

from lungseg.airways.path import AirwayPath
from lungseg.errors import InputError
from lungseg.export.findings import Findings
from lungseg.files import written_whole
from lungseg.study.parts.organs import path_of

PATH_COLOUR = (60, 230, 255)
# Slicer takes the format's version from this name, and does not open the address.
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


def paths_of(findings: Findings) -> dict[str, AirwayPath]:
    """Return the path to each accepted lesion, by its name. There are none without airways."""
    airways, lesions = findings.state.airways, findings.lesions.items()
    if airways is None or not airways.branches:
        return {}
    return {name: path_of(airways, each) for name, each in lesions if each.result and each.is_reviewed}


def write_curves(findings: Findings, path: Path) -> None:
    if not (paths := paths_of(findings)):
        raise InputError(f"{path.name} would hold the paths to the lesions. They need airways and an accepted lesion.")
    display = {
        "selectedColor": [each / 255 for each in PATH_COLOUR],
        "glyphScale": 0.6,
        "propertiesLabelVisibility": False,
    }
    curves = [
        {
            "type": "Curve",
            "name": f"Path to {name}",
            "coordinateSystem": "LPS",
            "locked": True,
            "controlPoints": [{"position": point} for point in each.points_lps.round(2).tolist()],
            "display": display,
        }
        for name, each in paths.items()
    ]
    with written_whole(path) as scratch:
        scratch.write_text(json.dumps({"@schema": _SCHEMA, "markups": curves}), encoding="utf-8")
