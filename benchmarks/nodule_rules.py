"""Each hand-set rule switched off in turn: python benchmarks/nodule_rules.py DATA [outlines] [lungs]

``outlines`` clicks once anywhere in a lesion, its rim included, in held-out patches and cubes and in the real tumours.
``lungs`` segments the scans of those tumours, and counts what the rules of the dense tissue change.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import SimpleITK as sitk
from nodule_outlines import MODEL, TUMOURS, chest_of, click, held_out, overlap, tumour_cases

from lungseg.learning.unet import UNet
from lungseg.nodules.segment import lungs_of
from training.nodules.data import read_cases
from training.nodules.rated import outline_or_none

OUTLINE_RULES = {
    "None": ("finder._VOTES", 2),
    "The first view widens until it shows lung": ("finder._LEAST_AERATED_SHARE", 0),
    "A doubtful search starts again": ("finder._SURE_PRESENCE", -np.inf),
    "... and its find must be clear": ("finder._CLEAR_PRESENCE", -np.inf),
}
LUNG_RULES = {
    "None": ("_SUPPORT", 1.0),
    "Tissue far outside the shape is vetoed": ("_VETO_A_MM", 0.0),
    "... later if it is a mass": ("_INVASION_MM", 0.0),
    "What lies beside a mass gets support": ("_SUPPORT", 0.0),
    "What a mass invades gets more": ("_INVASION_SUPPORT", 0.0),
    "The organs' usual places count against it": ("_ORGAN_VETO", 0.0),
    "Tissue is kept from a little under even odds": ("_KEPT_LOG_ODDS", 0.0),
    "A lump needs a sure core": ("_LEAST_CORE_VOXELS", 1),
    "A small part of a lump is no piece": ("_LEAST_SHARE", 0.0),
}


def remembering():
    """Return ``UNet.logits`` that runs each input only once, since most rules change none."""
    known, run = {}, UNet.logits

    def logits(network, volume):
        if (key := (id(network), hash(volume.tobytes()))) not in known:
            known[key] = run(network, volume)
        return known[key].copy()

    return logits


def outlines(data: Path) -> None:
    groups = [held_out(read_cases(data, "patches"))[::3], held_out(read_cases(data, "cubes"))]
    groups.append(list(tumour_cases(data, [name for names in TUMOURS.values() for name in names])))
    scores = {title: [[] for _ in groups] for title in OUTLINE_RULES}
    for number, cases in enumerate(groups):
        for index, case in enumerate(cases):
            rng, logits, is_tumour = np.random.default_rng(index), remembering(), cases is groups[-1]
            clicks = [click(case, rng, 1.0) for _ in range(3 if is_tumour else 1)]
            chest = chest_of(case) if is_tumour else None
            for title, (name, value) in OUTLINE_RULES.items():
                with patch(f"lungseg.nodules.{name}", value), patch.object(UNet, "logits", logits):
                    found = [outline_or_none(case.truth.scan, marks, MODEL, chest) for marks in clicks]
                scores[title][number] += [overlap(each, case.truth)[0] for each in found]
    print("| Switched off | Dice, patches | Cubes | Tumours | Clicks that lose 0.05 | ... that gain it |")
    for title, own in scores.items():
        change = np.concatenate(own) - np.concatenate(scores["None"])
        means = " | ".join(f"{np.mean(each):.3f}" for each in own)
        print(f"| {title} | {means} | {np.sum(change < -0.05)} | {np.sum(change > 0.05)} |")


def lungs(data: Path) -> None:
    rows = {title: [] for title in LUNG_RULES}
    for case in tumour_cases(data, [name for names in TUMOURS.values() for name in names]):
        scan, logits, first = case.truth.scan, remembering(), None
        for title, (name, value) in LUNG_RULES.items():
            with patch(f"lungseg.ct.tissue.{name}", value), patch.object(UNet, "logits", logits):
                found = lungs_of(scan.image)
            mask = scan.upright(sitk.GetArrayFromImage(found.labels)) > 0
            first = first or (mask, len(found.pieces))
            changed_ml = np.count_nonzero(mask != first[0]) * scan.grid.voxel_mm3 / 1000
            rows[title].append((mask[case.truth.box][case.truth.mask].mean(), changed_ml, len(found.pieces) - first[1]))
    print("| Switched off | Tumour kept, central | Peripheral | Most changed in a scan, ml | More pieces |")
    for title, own in rows.items():
        (kept, changed_ml, pieces), count = np.transpose(own), len(TUMOURS["central"])
        shares = f"{kept[:count].mean():.1%} | {kept[count:].mean():.1%}"
        print(f"| {title} | {shares} | {changed_ml.max():.1f} | {pieces.sum():.0f} |")


PARTS = {part.__name__: part for part in (outlines, lungs)}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
