"""The whole scans under a data folder, their credits, and the command line that every recipe shares."""

import argparse
import csv
from dataclasses import dataclass
from pathlib import Path

from lungseg.errors import InputError
from lungseg.modelfile import SHIPPED

SCAN_LICENCES = (
    "LIDC-IDRI (Armato et al. 2011), QIN LUNG CT, Anti-PD-1_Lung, LCTSC and LungCT-Diagnosis (TCIA), CC BY 3.0",
    "Pancreatic-CT-CBCT-SEG (TCIA), CC BY 4.0",
)


@dataclass(frozen=True)
class HostFile:
    """One scan, with the outlines and tables beside it."""

    patient: str
    folder: Path
    is_complete: bool
    """Whether every known lesion is marked, so that the rest of the scan may serve as normal."""
    may_train: bool

    def path(self, part: str) -> Path:
        return self.folder / f"{self.patient}_{part}.nii.gz"

    def rows(self, table: str) -> list[dict[str, str]]:
        return [row for row in csv_rows(self.folder / f"{table}.csv") if row["id"] == self.patient]


def host_files(data: Path) -> list[HostFile]:
    """Return the LIDC scans of ``ct/`` and all scans of ``ct2/``."""
    first = sorted(path.name.removesuffix("_ct.nii.gz") for path in data.glob("ct/LIDC-*_ct.nii.gz"))
    return [HostFile(patient, data / "ct", True, True) for patient in first] + [
        HostFile(row["id"], data / "ct2", row["lesions_complete"] == "1", row["use"] == "train")
        for row in csv_rows(data / "ct2" / "index.csv")
    ]


def training_scans(data: Path) -> list[Path]:
    return [file.path("ct") for file in host_files(data) if file.may_train]


def csv_rows(path: Path) -> list[dict[str, str]]:
    if not path.is_file():
        raise InputError(f"{path} is missing. Give the data folder, whose layout is in docs/models.md.")
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def recipe_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", metavar="DATA", type=Path, help="the data folder; docs/models.md has its layout")
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED, help="folder (default: the shipped models)")
    return parser
