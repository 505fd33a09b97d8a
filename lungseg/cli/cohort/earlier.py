"""What earlier batches left in an output folder. None of it is lost unnoticed."""

import csv
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from lungseg.cli.cohort.outputs import DONE, read_record
from lungseg.cli.cohort.studies import RECORD_ENDING
from lungseg.cli.cohort.task import Task
from lungseg.errors import InputError
from lungseg.export.tables import write_json


def take_over(tasks: Sequence[Task], output: Path, overviews: Sequence[str]) -> Iterator[str]:
    """Prepare ``output`` for these tasks, and yield a warning for whatever they displace.

    ``overviews`` names the summary and then the other files that describe a whole batch.
    """
    records = {path: read_record(path) for path in output.glob(f"studies/*/*{RECORD_ENDING}")}
    _check_same_cohort(tasks, list(records.values()), output)
    jobs = {path.name.removesuffix(RECORD_ENDING) for path in records}
    if _lists_other_results(output / overviews[0], tasks, jobs):
        prefixes = (f"earlier-{number}-" for number in count(1))
        prefix = next(each for each in prefixes if not any((output / f"{each}{name}").exists() for name in overviews))
        for name in overviews:
            if (output / name).exists():
                (output / name).rename(output / f"{prefix}{name}")
        yield f"{overviews[0]} listed another job or other studies, and was kept as {prefix}{overviews[0]}."
    folders = {path.parent.name.rpartition("-")[2]: path.parent for path in records}
    for task in tasks:
        if task.study.code in folders and not task.folder.exists():
            _rename(folders[task.study.code], task)
    outdated = (read_record(task.output(RECORD_ENDING)) for task in tasks if not task.recorded())
    if stale := sum(bool(each.get("files")) and not each.get("outcome", {}).get("is_accepted") for each in outdated):
        yield f"The earlier results of {stale} studies are replaced, because their inputs or settings have changed."


def _check_same_cohort(tasks: Sequence[Task], records: Sequence[dict], output: Path) -> None:
    """Refuse the results of another folder, unless that was this cohort before it moved."""
    cohorts = {record["cohort"] for record in records if "cohort" in record}
    stamps = {record.get("inputs") for record in records}
    if cohorts and tasks[0].cohort not in cohorts and not any(task.inputs() in stamps for task in tasks):
        raise InputError(f"{output} holds the results of another cohort. Choose another output folder.")


def _lists_other_results(summary: Path, tasks: Sequence[Task], jobs: set[str]) -> bool:
    """Tell whether a summary has rows that this batch will not write again. Release 0.1.0 wrote no job in them."""
    if not summary.is_file():
        return False
    with summary.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = list(csv.DictReader(file))
    job, codes = tasks[0].recipe.job, {task.study.code for task in tasks}
    return any(
        (row.get("results_folder") or "").rpartition("-")[2] not in codes
        or ({row["job"]} if "job" in row else jobs) != {job}
        for row in rows
        if row.get("status", DONE) == DONE
    )


def _rename(folder: Path, task: Task) -> None:
    """Give a study's results its present name, since the earlier one may name the patient."""
    for path in folder.glob(f"*{RECORD_ENDING}"):
        if record := read_record(path):
            write_json(record | task.names(), path)
    folder.rename(task.folder)
