"""``lungseg evaluate``"""

import argparse
import math
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from lungseg import __version__
from lungseg.cli import FAILED
from lungseg.cli.console import Console
from lungseg.cli.job import add_label_option
from lungseg.cohort.masks import batch_masks
from lungseg.cohort.names import is_neutral, user_code
from lungseg.cohort.records import RECORD_ENDING
from lungseg.cohort.studies import CODED_PREFIX
from lungseg.errors import InputError
from lungseg.export.findings import Row
from lungseg.export.tables import FORMAT_VERSION, columns_of, write_csv, write_json
from lungseg.files import check_not_input, check_writable, without_paths
from lungseg.imaging.cases import MASK_ENDING, TUMOUR_ENDING, case_name, case_stem, counted, holds_structures
from lungseg.imaging.comparison import compare_labels
from lungseg.imaging.dicom_labels import is_dicom_mask
from lungseg.imaging.formats import opening
from lungseg.imaging.label_files import mask_files, stored_labels
from lungseg.imaging.label_names import lesions_of
from lungseg.imaging.read import files_of

CODED = "The cases have codes for names, because their files may name patients. --keep-names uses the files' names."
_ROLES = ("result", "reference", "tumour")
# A result, its reference and its tumour; a folder may lack the result or the tumour.
Case = tuple[Path | None, Path, Path | None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", metavar="RESULT", type=Path, help="a mask, a folder of them, or a batch's output")
    parser.add_argument("reference", metavar="REFERENCE", type=Path, help="a mask, or a folder of them")
    parser.add_argument("--tumour", "--tumor", metavar="PATH", type=Path, help="a tumour mask, or a folder of them")
    for role in _ROLES:
        add_label_option(parser, f"--{role}-label", f"of the {role} to use")
    text = "score DICOM masks even if their headers name two patients or two frames of reference"
    parser.add_argument("--insist", action="store_true", help=text)
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="a .csv or .json file for the scores")
    parser.add_argument("--keep-names", action="store_true", help="name the cases by their files, never by codes")


def run(args: argparse.Namespace, console: Console) -> int:
    cases = _cases(args, console)
    if args.output:
        if args.output.suffix not in (".csv", ".json"):
            raise InputError(f"Scores are saved as .csv or .json, not as {args.output.name}.")
        check_writable(args.output)
        check_not_input(args.output, [path for case in cases.values() for path in case if path])
    if not args.keep_names and _may_name_patients(cases):
        console.say(CODED)
        cases = {_coded(name, case): case for name, case in cases.items()}
    rows: list[Row] = []
    notes: list[str] = []
    for done, (name, case) in enumerate(cases.items()):
        console.progress(done / len(cases), name)
        try:
            scores, warnings = _scored(case, args)
            rows += [{"case": name, **row} for row in scores]
            notes += warnings
        except InputError as error:
            if case[1] == args.reference:
                raise
            console.warn(f"{name}: {error}")
            rows.append({"case": name, "label": "all", "error": _without_names(error, case)})
    for note in counted(notes) if len(cases) > 1 else notes:
        console.warn(note)
    means = _means(rows) if len(cases) > 1 else []
    for line in _aligned([*rows, *means]):
        console.say(line)
    if args.output and args.output.suffix == ".csv":
        write_csv(rows, args.output)
    elif args.output:
        versions = {"format_version": FORMAT_VERSION, "lungseg_version": __version__}
        write_json({**versions, "cases": rows, "means": means}, args.output)
    return FAILED if any("error" in row for row in rows) else 0


def _may_name_patients(cases: dict[str, Case]) -> bool:
    """Apply the rule of a batch: one name with room for a patient's, or one file of a known patient, codes them all."""
    paths = [path for case in cases.values() for path in case if path]
    is_known = any(is_dicom_mask(path) or path.parent.name.startswith(CODED_PREFIX) for path in paths)
    return is_known or not all(map(is_neutral, cases))


def _coded(name: str, case: Case) -> str:
    """A study of a coded batch keeps its code, so that its scores can be joined to the batch's summary."""
    folder = case[0].parent if case[0] else Path()
    is_of_batch = folder.name.startswith(CODED_PREFIX) and any(folder.glob(f"*{RECORD_ENDING}"))
    return folder.name if is_of_batch else CODED_PREFIX + user_code(name)


def _without_names(error: InputError, case: Case) -> str:
    """Leave out the paths, and the list of labels, which in a folder of structures are the names of files."""
    roles = {
        file: f"The {role}"
        for role, path in zip(_ROLES, case, strict=True)
        if path
        for file in (path, *(path.rglob("*") if path.is_dir() else files_of(path)))
    }
    return without_paths(str(error), roles).partition(" Choose among: ")[0]


def _scored(case: Case, args: argparse.Namespace) -> tuple[Sequence[Row], list[str]]:
    if case[0] is None:
        raise InputError("There is no result for this reference.")
    paths = {role: path for role, path in zip(_ROLES, case, strict=True) if path}
    labels, lattice = {}, None
    # Contours and frames are laid on the voxels of the other mask, so that one is read first.
    for role in sorted(paths, key=lambda role: (is_dicom_mask(paths[role]), role)):
        stored, names = stored_labels(paths[role], lattice), getattr(args, f"{role}_label")
        labels[role], lattice = stored.only(names) if names else stored, lattice or stored.grid
    source = labels["reference"].source or labels["result"].source
    labels = {role: each.belonging_to(source, insist=args.insist) if source else each for role, each in labels.items()}
    tumour = labels.get("tumour")
    return compare_labels(labels["result"], labels["reference"], tumour and lesions_of(tumour))


def _cases(args: argparse.Namespace, console: Console) -> dict[str, Case]:
    paths = [path for path in (args.result, args.reference, args.tumour) if path]
    for path in paths:
        with opening(path):
            path.stat()
    if not all(path.is_dir() and not holds_structures(path) for path in paths):
        return {case_name(Path(args.reference.absolute().name)): (args.result, args.reference, args.tumour)}
    references = _masks(args.reference)
    results = batch_masks(args.result, references) or _masks(args.result)
    tumours = _masks(args.tumour, tumours=True) if args.tumour else {}
    if not results.keys() & references.keys():
        raise InputError(
            f"No file in {args.result} has a partner in {args.reference}. "
            "Name them alike: NAME.nii.gz pairs with NAME.seg.nrrd, NAME_lungs.nii.gz or NAME_mask.png."
            + " For a coded batch from another account, run the batch again with --identify."
            * any(name.startswith(CODED_PREFIX) for name in results)
        )
    if unmatched := results.keys() - references.keys():
        console.warn(f"{len(unmatched)} results have no reference, such as {min(unmatched)}.")
    return {name: (results.get(name), path, tumours.get(name)) for name, path in sorted(references.items())}


def _masks(folder: Path, *, tumours: bool = False) -> dict[str, Path]:
    """Return each case's mask. Where some files are named as the wanted kind, the others are something else."""
    folders = [path for path in sorted(folder.glob("[!.]*")) if path.is_dir() and holds_structures(path)]
    files = [path for path in mask_files(folder) if folder / path.relative_to(folder).parts[0] not in folders]
    of_tumours = [path for path in files if TUMOUR_ENDING.search(MASK_ENDING.sub("", case_stem(path)))]
    named = [path for path in files if MASK_ENDING.search(case_stem(path)) and path not in of_tumours]
    named += [path for path in files if path.name.endswith((".seg.nrrd", ".labels.png", ".dcm")) and path not in named]
    masks: dict[str, Path] = {}
    for path in (of_tumours if tumours else []) or named + folders or files:
        if (other := masks.setdefault(case_name(path.relative_to(folder)), path)) != path:
            raise InputError(f"{other.name} and {path.name} are the same case. Keep one of them in {folder}.")
    return masks


def _means(rows: Sequence[Row]) -> list[Row]:
    means: list[Row] = []
    for label in dict.fromkeys(row["label"] for row in rows):
        scored = [row for row in rows if row["label"] == label and "error" not in row]
        values = {
            key: [value for row in scored if isinstance(value := row.get(key), float) and math.isfinite(value)]
            for key in columns_of(scored)
        }
        averages = {key: statistics.fmean(numbers) for key, numbers in values.items() if numbers}
        names = {row["name"] for row in scored}
        name = names.pop() if len(names) == 1 else None
        means.append({"case": f"mean of {len(scored)}", "label": label, "name": name, **averages})
    return means


def _aligned(rows: Sequence[Row]) -> Iterator[str]:
    def cell(value: object) -> str:
        return f"{value:.3f}" if isinstance(value, float) else "-" if value is None else str(value)

    columns = [column for column in columns_of(rows) if column != "error"]
    lines = [columns, *([cell(row.get(column)) for column in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    return ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
