"""Training the shipped anatomy network further: ``python -m training.anatomy.build DATA``.

DATA holds the scans of ``ct/`` and ``ct2/``, the atlas's labels in ``anatomy/``, and ``masses/``; see docs/models.md.
"""

import argparse
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

from lungseg.anatomy.network import NETWORK_FILE, load_network, save_network
from lungseg.ct.organs import ORGANS_FILE
from lungseg.learning.unet import UNet
from lungseg.modelfile import SHIPPED
from training.anatomy.corrections import corrected_scans
from training.anatomy.examples import paint_chest, read_cancers
from training.anatomy.network import fine_tune
from training.anatomy.organs import learn_organs
from training.anatomy.scans import LabelledScan, read_scan
from training.feed import Feed, mapped
from training.scans import training_scans

_EXTRA_TURNS = {"LIDC-IDRI-0001": 2, "lctsc_S1-101": 2}
"""The atlas and the scan with clinicians' organs are shown more often, since their labels cannot drift."""
_LICENCES = [
    "LIDC-IDRI, QIN LUNG CT, Anti-PD-1_Lung, LCTSC and LungCT-Diagnosis (The Cancer Imaging Archive), CC BY 3.0",
    "TotalSegmentator's labels for one LIDC-IDRI scan, from DiffDRR's MIT-licensed repository",
    "Two label maps of TotalSegmentator (Wasserthal et al. 2023), CC BY 4.0",
    "Places of cancers: AIMI annotations (BAMF Health) of TCIA collections, from an MIT-licensed repository",
]


def train(
    scans: Sequence[LabelledScan], data: Path, start: UNet, path: Path, seconds: float, rate: float, workers: int = 0
) -> None:
    """Train ``start`` further. The file is rewritten at every checkpoint."""
    torch.set_flush_denormal(True)  # The probabilities of unlikely classes are so small that they slow the processor.
    turns = [scan for scan in scans for _ in range(1 + _EXTRA_TURNS.get(scan.donor.name, 0))]
    with Feed(partial(paint_chest, turns, read_cancers(data / "masses")), workers, seed=time.time_ns()) as feed:
        for checkpoint in fine_tune(start, feed, seconds=seconds, rate=rate):
            save_network(path, checkpoint.network, provenance(scans) | _history(checkpoint.steps))


def provenance(scans: Sequence[LabelledScan]) -> dict[str, object]:
    return {
        "cases": [scan.donor.name for scan in scans],
        "command": "python -m training.anatomy.build DATA",
        "labels": "Model-labelled, with a table of corrections; clinicians' heart, oesophagus and cord in one scan",
        "licences": _LICENCES,
    }


def _history(steps: int) -> dict[str, object]:
    start = "A network that had learned from the atlas, two label maps and its own labels of these scans"
    return {"start": start, "steps of the last run": steps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED, help="folder (default: the shipped models)")
    parser.add_argument("--start", type=Path, default=SHIPPED / NETWORK_FILE, help="the network to go on from")
    parser.add_argument("--teacher", type=Path, help="the network that labels the scans (default: --start)")
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--rate", type=float, default=0.002)
    parser.add_argument("--workers", type=int, default=0, help="processes that label and paint chests")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    paths = [path for path in training_scans(args.data) if path.name.removesuffix("_ct.nii.gz") in corrected_scans()]
    scans = mapped(partial(read_scan, teacher=load_network(args.teacher or args.start)), paths, args.workers)
    learn_organs(scans).save(args.output / ORGANS_FILE, provenance(scans))
    train(scans, args.data, load_network(args.start), args.output / NETWORK_FILE, args.seconds, args.rate, args.workers)


if __name__ == "__main__":
    main()
