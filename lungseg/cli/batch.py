"""``lungseg batch``"""

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from lungseg.cli import FAILED, command_module
from lungseg.cli.console import Console
from lungseg.cli.lobes import thresholds_from
from lungseg.cohort import local, records
from lungseg.cohort.cluster import run_on_cluster
from lungseg.cohort.density import density_settings
from lungseg.cohort.earlier import take_over
from lungseg.cohort.lock import locked
from lungseg.cohort.outputs import MASKS_ENDING
from lungseg.cohort.overview import SUMMARY, WHOLE_STUDY_JOB, Entry, Overview, write_overview
from lungseg.cohort.records import NOT_RUN, Outcome
from lungseg.cohort.studies import CODED_NOTE, find_studies
from lungseg.cohort.task import Recipe, Task
from lungseg.errors import InputError
from lungseg.export.save import ENDINGS, RTSTRUCT
from lungseg.files import check_writable
from lungseg.progress import span
from lungseg.study.archive import ENDING as STUDY_ENDING

JOBS = ("lungs", "nodules", "report", "xray")
RADIOGRAPH_JOB = "xray"
DEFAULT_FORMATS = ("seg.nrrd", "json", "html")
WORKER_DIED = (
    "The worker was killed, perhaps for lack of memory. Run the batch again, with a lower --memory if need be."
)
_SEARCH_SHARE = 0.03


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="searched with its sub-folders")
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, required=True, help="the folder for the results")
    parser.add_argument("--job", choices=JOBS, default=JOBS[0], help=f"what to run (default: {JOBS[0]})")
    text = f"a file to write for each study; repeat for more (default: {', '.join(DEFAULT_FORMATS)})"
    parser.add_argument("--format", metavar="ENDING", action="append", dest="formats", help=text)
    parser.add_argument("--masks", action="store_true", help="add a binary mask of each structure, for pyradiomics")
    parser.add_argument("--workers", metavar="N", type=int, help="processes at most (default: one a core)")
    parser.add_argument("--memory", metavar="GB", type=float, help="memory to plan for (default: 80%% of what is free)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster instead of this machine")
    parser.add_argument(
        "--identify", action="store_true", help="add each study's path and DICOM name, ID and dates to the summary"
    )
    parser.add_argument("--keep-names", action="store_true", help="name the studies by their paths, never by codes")
    chooser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    chooser.add_argument("--job", nargs="?")
    job = chooser.parse_known_args(parser.get_default("words"))[0].job
    job = job if job in JOBS else JOBS[0]
    group = parser if job == WHOLE_STUDY_JOB else parser.add_argument_group(f"settings of --job {job}")
    command_module(job).add_settings(group)  # Those of a report come in groups of their own.


def run(args: argparse.Namespace, console: Console) -> int:
    tasks = _tasks(args, console)
    outcomes = {task.folder: outcome for task in tasks if (outcome := task.recorded())}
    if outcomes:
        console.say(f"{len(outcomes)} of {len(tasks)} studies are up to date from an earlier run.")
    progress = span(console.progress, _SEARCH_SHARE)
    progress(0.0, f"{len(outcomes)} of {len(tasks)} studies")
    try:
        for task, outcome in _results([task for task in tasks if task.folder not in outcomes], args, console):
            outcomes[task.folder] = outcome
            if outcome.status == records.FAILED:
                console.warn(f"{task.study.name}: {outcome.message}")
            progress(len(outcomes) / len(tasks), f"{len(outcomes)} of {len(tasks)} studies")
    finally:
        written = _write_overview(args, tasks, outcomes, console) if outcomes else []
    counts = Counter(outcome.status for outcome in outcomes.values())
    console.say(", ".join(f"{number} {name}" for name, number in sorted(counts.items())) + ".")
    console.say(f"Wrote {', '.join(map(str, written))}")
    return FAILED if counts[records.FAILED] else 0


def _tasks(args: argparse.Namespace, console: Console) -> list[Task]:
    folder, output = args.folder.resolve(), args.output.resolve()
    if not folder.is_dir():
        raise InputError(f"{args.folder} is not a folder. Choose the folder that holds the studies.")
    if folder == output or folder.is_relative_to(output / "studies"):
        raise InputError("The results would lie among the inputs. Choose another output folder.")
    if any(limit is not None and not limit > 0 for limit in (args.workers, args.memory)):
        raise InputError("--workers and --memory must be above 0.")
    check_writable(output / SUMMARY)
    density = density_settings(thresholds_from(args), bool(args.keep_masses)) if args.job == WHOLE_STUDY_JOB else {}
    recipe = Recipe.of(args.job, command_module(args.job).analyse, _settings(args), _endings(args), density)
    radiographs = args.job == RADIOGRAPH_JOB
    searching = span(console.progress, 0, _SEARCH_SHARE)
    studies, others = find_studies(
        folder, output, radiographs=radiographs, progress=searching, keep_names=args.keep_names
    )
    kind, other_job = ("radiograph", JOBS[0]) if radiographs else ("CT", RADIOGRAPH_JOB)
    if not studies:
        hint = f"It has {others} images of other kinds; try --job {other_job}." if others else "Check the path."
        raise InputError(f"{args.folder} holds no {kind}. {hint}")
    if others:
        console.say(f"{others} images are left out because they are not a {kind}.")
    if not args.identify and studies[0].is_coded:
        console.say(CODED_NOTE)
    return take_over(studies, recipe, folder, output, console.warn)


def _settings(args: argparse.Namespace) -> dict[str, object]:
    """Return the job's own options, without those of the batch, which change no result."""
    parser = argparse.ArgumentParser()
    command_module(args.job).add_settings(parser)
    settings = {key: getattr(args, key) for key in vars(parser.parse_args([]))}
    if "organs_at_risk" in settings and RTSTRUCT in _endings(args):
        settings["organs_at_risk"] = True
    return settings


def _endings(args: argparse.Namespace) -> list[str]:
    endings = ["." + name.lstrip(".") for name in args.formats or DEFAULT_FORMATS]
    if unknown := set(endings) - set(ENDINGS):
        raise InputError(f"Unknown --format {min(unknown)}. Choose among {' '.join(ENDINGS)}")
    return endings + [MASKS_ENDING] * args.masks + [STUDY_ENDING] * (args.job == WHOLE_STUDY_JOB)


def _results(tasks: list[Task], args: argparse.Namespace, console: Console) -> Iterator[tuple[Task, Outcome]]:
    if args.scheduler:
        results = run_on_cluster(tasks, args.scheduler, console.warn)
    else:
        results = local.run_locally(tasks, args.workers, args.memory and args.memory * 1e9)
    with closing(results):
        for task, outcome in results:
            yield task, outcome or Outcome(records.FAILED, WORKER_DIED)


def _write_overview(
    args: argparse.Namespace, tasks: list[Task], outcomes: dict[Path, Outcome], console: Console
) -> list[Path]:
    entries = []
    with locked(args.output):
        for task in tasks:
            study, identity = task.study, {}
            if args.identify:
                identity = {"path": study.place}
                if study.series:
                    identity |= {"series": study.series.layout.number, **study.series.layout.identity}
            # The record is read again, because a reader may have accepted the study while the batch ran.
            outcome = task.recorded() or outcomes.get(task.folder, Outcome(NOT_RUN))
            outcome = replace(outcome, row_id=outcome.row_id or task.row_id)
            entries.append(Entry(study.name, f"studies/{study.folder_name}", outcome, identity))
        written, warnings = write_overview(Overview(args.job, entries, tasks[0].recipe.density), args.output)
    for warning in warnings:
        console.warn(warning)
    return written
