"""Rebuilds the shipped radiograph model: ``python -m training.radiographs FOLDER``, with the Wingspan set in FOLDER."""

import argparse
from dataclasses import replace
from pathlib import Path

from lungseg.imaging.cases import find_cases
from lungseg.modelfile import SHIPPED
from lungseg.xray.model import SHIPPED_NAME
from lungseg.xray.train import train_xray_model

_CREDIT = {
    "command": "python -m training.radiographs FOLDER",
    "licences": "Wingspan chest radiographs and masks (Dong et al., MICCAI 2018), from the authors' MIT repository.",
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Rebuild the shipped radiograph model.")
    parser.add_argument("folder", type=Path, help="the Wingspan set, as NAME.jpg and NAME_mask.png")
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED / f"{SHIPPED_NAME}.npz")
    args = parser.parse_args()
    result = train_xray_model(find_cases(args.folder), keep_names=True)
    replace(result.model, provenance={**result.model.provenance, **_CREDIT}).save(args.output)
    print(*result.warnings, f"Wrote {args.output} from {len(result.case_names)} cases.", sep="\n")


if __name__ == "__main__":
    main()
