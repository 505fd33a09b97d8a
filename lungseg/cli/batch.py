"""``lungseg batch``"""

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from lungseg.cli import FAILED, command_module
from lungseg.cli.console import Console
from lungseg.errors import InputError
from lungseg.files import check_writable
from lungseg.progress import span

if TYPE_CHECKING:
    from lungseg.cli.cohort.task import Outcome, Task
    from lungseg.export.findings import Value

JOBS = ("lungs", "nodules", "xray")
RADIOGRAPH_JOB = "xray"
DEFAULT_FORMATS = ("seg.nrrd", "json", "html")
SUMMARY, CONTACT_SHEET = "summary.csv", "index.html"
WORKER_DIED = (
    "The worker was killed, perhaps for lack of memory. Run the batch again, with a lower --memory if need be."
)
CODED = (
    "The studies have codes for names, because their paths may name patients. To see which is which, run the same "
    f"command with --identify. It reuses the results, and adds the paths to {SUMMARY}."
)
_SEARCH_SHARE = 0.03


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="searched with its sub-folders")
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, required=True, help="the folder for the results")
    parser.add_argument("--job", choices=JOBS, default=JOBS[0], help=f"what to run (default: {JOBS[0]})")
    parser.add_argument(
        "--format",
        metavar="ENDING",
        action="append",
        dest="formats",
        help=f"a file to write for each study; repeat for more (default: {', '.join(DEFAULT_FORMATS)})",
    )
    parser.add_argument("--workers", metavar="N", type=int, help="processes at most (default: one a core)")
    parser.add_argument("--memory", metavar="GB", type=float, help="memory to plan for (default: 80%% of what is free)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster instead of this machine")
    parser.add_argument(
        "--identify", action="store_true", help="add each study's path and DICOM name, ID and dates to the summary"
    )
    chooser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    chooser.add_argument("--job", nargs="?")
    job = chooser.parse_known_args(parser.get_default("words"))[0].job
    job = job if job in JOBS else JOBS[0]
    command_module(job).add_settings(parser.add_argument_group(f"settings of --job {job}"))


def run(args: argparse.Namespace, console: Console) -> int:
    from lungseg.cli.cohort import task as status

    tasks = _tasks(args, console)
    outcomes = {task.folder: outcome for task in tasks if (outcome := task.recorded())}
    if outcomes:
        console.say(f"{len(outcomes)} of {len(tasks)} studies are up to date from an earlier run.")
    console.progress(_SEARCH_SHARE, f"{len(outcomes)} of {len(tasks)} studies")
    try:
        for task, outcome in _results([task for task in tasks if task.folder not in outcomes], args, console):
            outcomes[task.folder] = outcome
            if outcome.status == status.FAILED:
                console.warn(f"{task.study.name}: {outcome.message}")
            span(console.progress, _SEARCH_SHARE)(
                len(outcomes) / len(tasks), f"{len(outcomes)} of {len(tasks)} studies"
            )
    finally:
        if outcomes:
            _write_overview(args, [(task, outcomes.get(task.folder, status.Outcome(status.NOT_RUN))) for task in tasks])
    counts = Counter(outcome.status for outcome in outcomes.values())
    console.say(", ".join(f"{number} {name}" for name, number in sorted(counts.items())) + ".")
    console.say(f"Wrote {args.output / SUMMARY} and {args.output / CONTACT_SHEET}")
    return FAILED if counts[status.FAILED] else 0


def _tasks(args: argparse.Namespace, console: Console) -> list["Task"]:
    from lungseg.cli.cohort.earlier import take_over
    from lungseg.cli.cohort.studies import code, find_studies
    from lungseg.cli.cohort.task import Recipe, Task

    folder, output = args.folder.resolve(), args.output.resolve()
    if not folder.is_dir():
        raise InputError(f"{args.folder} is not a folder. Choose the folder that holds the studies.")
    if folder == output or folder.is_relative_to(output / "studies"):
        raise InputError("The results would lie among the inputs. Choose another output folder.")
    if any(limit is not None and not limit > 0 for limit in (args.workers, args.memory)):
        raise InputError("--workers and --memory must be above 0.")
    check_writable(output / SUMMARY)
    recipe = Recipe.of(args.job, _settings(args), _endings(args))
    radiographs = args.job == RADIOGRAPH_JOB
    searching = span(console.progress, 0, _SEARCH_SHARE)
    studies, others = find_studies(folder, output, radiographs=radiographs, progress=searching)
    kind, other_job = ("radiograph", JOBS[0]) if radiographs else ("CT", RADIOGRAPH_JOB)
    if not studies:
        hint = f"It has {others} images of other kinds; try --job {other_job}." if others else "Check the path."
        raise InputError(f"{args.folder} holds no {kind}. {hint}")
    if others:
        console.say(f"{others} images are left out because they are not a {kind}.")
    if not args.identify and studies[0].is_coded:
        console.say(CODED)
    tasks = [Task(study, recipe, output / "studies" / study.folder_name, code(str(folder))) for study in studies]
    for warning in take_over(tasks, output, (SUMMARY, CONTACT_SHEET)):
        console.warn(warning)
    return tasks


def _settings(args: argparse.Namespace) -> dict[str, object]:
    """Return the job's own options, without those of the batch, which change no result."""
    parser = argparse.ArgumentParser()
    command_module(args.job).add_settings(parser)
    return {key: getattr(args, key) for key in vars(parser.parse_args([]))}


def _endings(args: argparse.Namespace) -> list[str]:
    from lungseg.export.save import ENDINGS

    endings = ["." + name.lstrip(".") for name in args.formats or DEFAULT_FORMATS]
    if unknown := set(endings) - set(ENDINGS):
        raise InputError(f"Unknown --format {min(unknown)}. Choose among {' '.join(ENDINGS)}")
    return endings


def _results(tasks: list["Task"], args: argparse.Namespace, console: Console) -> Iterator[tuple["Task", "Outcome"]]:
    from lungseg.cli.cohort import task as status
    from lungseg.cli.cohort.cluster import run_on_cluster
    from lungseg.cli.cohort.local import run_locally

    if args.scheduler:
        results = run_on_cluster(tasks, args.scheduler, console.warn)
    else:
        results = run_locally(tasks, args.workers, args.memory and args.memory * 1e9)
    with closing(results):
        for task, outcome in results:
            yield task, outcome or status.Outcome(status.FAILED, WORKER_DIED)


def _write_overview(args: argparse.Namespace, results: list[tuple["Task", "Outcome"]]) -> None:
    from lungseg.cli.cohort import task as status
    from lungseg.export.contact_sheet import Card, write_contact_sheet
    from lungseg.export.tables import write_csv

    rows, cards = [], []
    for task, outcome in results:
        study, is_done = task.study, outcome.status == status.DONE
        row: dict[str, Value] = {"study": study.name, "status": outcome.status, "message": outcome.message}
        row |= {"results_folder": f"studies/{study.folder_name}" if is_done else "", **outcome.row, "job": args.job}
        if args.identify:
            row |= {"path": study.place}
            row |= {"series": study.series.layout.number, **study.series.layout.identity} if study.series else {}
        rows.append(row)
        if outcome.status != status.SKIPPED:
            problem = "" if is_done else outcome.message or "Not run: the batch was stopped."
            report = task.output(".html") if ".html" in task.recipe.endings else None
            cards.append(
                Card(study.name, problem, outcome.warnings, outcome.row, task.output(status.THUMBNAIL_ENDING), report)
            )
    write_csv(rows, args.output / SUMMARY)
    write_contact_sheet(cards, args.output.resolve() / CONTACT_SHEET)
