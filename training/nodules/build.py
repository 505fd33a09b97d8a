"""``python -m training.nodules.build DATA``: rebuild the shipped nodule models from LIDC-IDRI material."""

import argparse
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from lungseg.errors import InputError
from lungseg.modelfile import SHIPPED
from lungseg.nodules.detection.evidence import FUSION_FILE
from lungseg.nodules.detection.papers.pipeline import PAPERS_FILE
from lungseg.nodules.detection.screen import DETECTOR_FILE, DETECTOR_NAME
from lungseg.nodules.model import OUTLINE_FILE, SUSPICION_FILE, TEXTURE_FILE, OutlineModel
from lungseg.nodules.spiculation import SPICULATION_FILE
from training.detection.data import marked_files, read_donors, read_marked
from training.detection.examples import Examples, gather_examples
from training.detection.fit import fit_detector
from training.detection.fusion import fit_fusion, gather_rows
from training.detection.papers import fit_paper_classifiers, paper_examples
from training.nodules.data import is_held_out, read_cases
from training.nodules.outline import train_mass_network, train_prompt_networks
from training.nodules.rated import Outlined, own_outlines
from training.nodules.spiculation import train_spiculation_model
from training.nodules.suspicion import rated_lesions, train_suspicion_model
from training.nodules.texture import generated_readings, real_readings, train_texture_model
from training.scans import SCAN_LICENCES, host_files, recipe_parser

_PARTS = ("outline", "mass", "texture", "suspicion", "spiculation", "detector", "fusion", "papers")
_PAPER_SCANS = 8


def provenance(data: Path, part: str) -> dict[str, object]:
    patients = {path.name.split("_")[0] for kind in ("patches", "cubes") for path in data.glob(f"{kind}/*_ct.nii.gz")}
    patients |= {file.patient for file in host_files(data) if file.may_train}
    return {
        "cases": sorted(each for each in patients if part != "papers" or not is_held_out(each)),
        "licences": (*SCAN_LICENCES, "Nodule list from LUNA16, CC BY 4.0"),
        "command": f"python -m training.nodules.build DATA --only {part}",
    }


def _outline_model(folder: Path) -> OutlineModel:
    """Return the outline model in ``folder``, or the shipped one if there is none."""
    return OutlineModel.load((folder if (folder / OUTLINE_FILE).is_file() else SHIPPED) / OUTLINE_FILE)


@cache
def _outlined(data: Path, folder: Path) -> list[Outlined]:
    return list(own_outlines(read_cases(data, "patches"), _outline_model(folder).held_out()))


@cache
def _say_once(step: str) -> None:
    print(step, flush=True)


def build(part: str, options: argparse.Namespace) -> None:
    data, folder, record = options.data, options.output, provenance(options.data, part)
    match part:
        case "outline":
            for model in train_prompt_networks(options):
                model.save(folder / OUTLINE_FILE, record)
        case "mass":
            for model in train_mass_network(options, _outline_model(folder)):
                model.save(folder / OUTLINE_FILE, provenance(data, "outline"))
        case "texture":
            readings = [*real_readings(_outlined(data, folder)), *generated_readings(data)]
            train_texture_model(readings).save(folder / TEXTURE_FILE, record)
        case "suspicion":
            train_suspicion_model(list(rated_lesions(_outlined(data, folder)))).save(folder / SUSPICION_FILE, record)
        case "spiculation":
            train_spiculation_model(read_cases(data, "patches")).save(folder / SPICULATION_FILE, record)
        case "detector":
            found = gather_examples(data, read_donors(data), lambda _, step: _say_once(step))
            examples = Examples.joined([each for _, each in found])
            fit_detector(examples, record | {"name": DETECTOR_NAME}).save(folder / DETECTOR_FILE)
        case "fusion":
            rows = gather_rows(data, _outline_model(folder), lambda _, step: _say_once(step))
            fit_fusion(rows).save(folder / FUSION_FILE, record)
        case "papers":
            donors, rng = [e for e in read_donors(data) if not is_held_out(e.patient)], np.random.default_rng(0)
            files = [file for file in marked_files(data) if not is_held_out(file.patient)][:_PAPER_SCANS]
            scans = [paper_examples(read_marked(file), donors, rng) for file in files]
            fit_paper_classifiers(scans).save(folder / PAPERS_FILE, record)


def main(argv: Sequence[str] | None = None) -> int:
    parser = recipe_parser(__doc__)
    parser.add_argument("--only", choices=_PARTS, action="append", help="one model; repeat for more")
    group = parser.add_argument_group("the networks (outline and mass)")
    group.add_argument("--seconds", type=float, default=1200, help="in all; the default suits a GPU")
    group.add_argument("--workers", type=int, default=0, help="processes that make examples")
    group.add_argument("--start", type=Path, help="an outline model to go on from; default: none")
    group.add_argument("--rate", type=float, default=0.0014, help="the learning rate")
    group.add_argument("--pairs", type=int, default=56, help="of new examples in a step")
    group.add_argument("--last-share", type=float, default=0.25, help="of the time, for the network of all patients")
    group.add_argument("--steps", type=int, default=2000, help="of the mass network")
    group.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(argv)
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        for part in (each for each in _PARTS if each in (options.only or _PARTS)):
            print(f"Building: {part}", flush=True)
            build(part, options)
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
