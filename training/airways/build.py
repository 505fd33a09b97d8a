"""Training the shipped airway network: ``python -m training.airways.build DATA``.

It takes about a quarter of an hour on one core.
"""

from typing import NamedTuple

import numpy as np

from lungseg.airways.network import INPUTS, NETWORK_FILE, save_network
from lungseg.ct.segment import segment_lungs
from lungseg.imaging.read import read_image
from training.airways.labels import TRAINING_SCANS, labelled
from training.airways.network import LAYERS, train
from training.airways.trees import draw_trees
from training.scans import recipe_parser
from training.unet import initial_unet


class Round(NamedTuple):
    steps: int
    rate: float
    real_share: float
    caution: float | None
    """How much the last round's log odds are lowered when it labels the scans. None labels by region growing alone."""


ROUNDS = (Round(1200, 0.006, 0.2, None), Round(1500, 0.004, 0.35, 1.0), Round(3000, 0.003, 0.35, 0.0))
"""Each round trusts the last network more, and shows more real airways."""
_DRAWINGS = 120
_PROVENANCE = {
    "cases": TRAINING_SCANS,
    "command": "python -m training.airways.build DATA",
    "labels": "Generated trees; real trees model-labelled by region growing and by the network's earlier rounds",
    "licences": ["LIDC-IDRI, QIN LUNG CT and Anti-PD-1_Lung (The Cancer Imaging Archive), CC BY 3.0"],
}


def main() -> None:
    args = recipe_parser(__doc__).parse_args()
    images = [read_image(next(args.data.glob(f"ct*/{name}_ct.nii.gz"))) for name in TRAINING_SCANS]
    cases, rng = [(image, segment_lungs(image)) for image in images], np.random.default_rng(0)
    network, drawings = initial_unet(INPUTS, LAYERS, output_bias=-3.0), [draw_trees(rng) for _ in range(_DRAWINGS)]
    for steps, rate, real_share, caution in ROUNDS:
        scans = [labelled(*case, None if caution is None else network, caution or 0.0) for case in cases]
        network = train(network, scans, drawings, steps, rate, real_share).network
    save_network(args.output / NETWORK_FILE, network, _PROVENANCE)


if __name__ == "__main__":
    main()
