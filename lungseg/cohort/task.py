"""One study's work, and the record that lets a rerun skip it."""

import argparse
import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import SimpleITK as sitk

from lungseg import __version__
from lungseg.cohort.density import measure_with
from lungseg.cohort.lock import locked
from lungseg.cohort.names import user_code
from lungseg.cohort.outputs import digest_of, replacing, write_outputs, write_record
from lungseg.cohort.records import DONE, FAILED, NOT_RUN, RECORD_ENDING, SKIPPED, Outcome, outcome_in, read_record
from lungseg.cohort.studies import CohortStudy
from lungseg.errors import InputError
from lungseg.export.findings import Findings
from lungseg.export.study import study_findings
from lungseg.export.tables import write_json
from lungseg.files import SCRATCH_PREFIX, move_together, scratch_folder, without_paths, write_errors
from lungseg.imaging.cases import case_name
from lungseg.imaging.labels import is_label_map
from lungseg.imaging.read import Scan
from lungseg.modelfile import SHIPPED
from lungseg.progress import Progress, span
from lungseg.study.archive import ENDING as STUDY_ENDING
from lungseg.study.study import Study

Analyse = Callable[[sitk.Image, argparse.Namespace, Progress], Findings]
"""A job. It is pickled for the workers, so it must be a function at the top of a module."""

RECORD_VERSION = 1
_MASK_NAME = re.compile(r"mask|label|(\b|_)(seg(mentation)?|lung|tumou?r|nodule|lesion|roi|gtv?)s?\.", re.IGNORECASE)
_BYTES_PER_VOXEL, _WORKER_BYTES = 11, 700_000_000  # They estimate a study's peak, with the libraries and models.


@dataclass(frozen=True)
class Recipe:
    """What every study of a batch gets. ``digest`` changes with anything here that could change a result."""

    job: str
    analyse: Analyse
    settings: argparse.Namespace
    endings: tuple[str, ...]
    digest: str
    density: dict[str, int]
    """The settings that also hold for accepted studies. Only the job of whole studies has any."""
    version: str = __version__

    @classmethod
    def of(
        cls, job: str, analyse: Analyse, settings: dict[str, object], endings: Iterable[str], density: dict[str, int]
    ) -> "Recipe":
        files = {key: value.absolute() for key, value in settings.items() if isinstance(value, Path)}
        models = [digest_of(path) for path in sorted(SHIPPED.glob("*.npz"))]
        content = settings | {key: digest_of(path) for key, path in files.items()}
        endings = tuple(sorted(set(endings)))
        digest = hashlib.sha256(repr((__version__, job, content, endings, models)).encode()).hexdigest()
        return cls(job, analyse, argparse.Namespace(**settings | files), endings, digest, density, __version__)


@dataclass(frozen=True)
class Task:
    """One job on one study. ``folder`` takes its results, and ``names`` is what its record calls it."""

    study: CohortStudy
    recipe: Recipe
    folder: Path
    names: dict[str, str] = field(default_factory=dict)
    row_id: str = ""

    @classmethod
    def of(cls, study: CohortStudy, recipe: Recipe, scans: Path, output: Path, row_id: str) -> "Task":
        """By ``case``, ``evaluate`` finds a coded study's reference, and by ``place`` a rerun knows a replaced scan."""
        hidden = {"case": case_name(Path(study.place)), "place": study.path_code, "cohort": str(scans)}
        names = {"study": study.name} | {key: user_code(text) for key, text in hidden.items()}
        return cls(study, recipe, output / "studies" / study.folder_name, names, row_id)

    @property
    def memory_bytes(self) -> int:
        return _WORKER_BYTES + _BYTES_PER_VOXEL * self.study.voxels

    def output(self, ending: str) -> Path:
        return self.folder / f"{self.recipe.job}{ending}"

    def recorded(self) -> Outcome | None:
        """Return the outcome of an earlier run, if its inputs and settings still hold and its files are there."""
        record = read_record(self.output(RECORD_ENDING))
        outcome = outcome_in(record)
        if outcome.status == NOT_RUN or (outcome.is_accepted and outcome.density != self.recipe.density):
            return None
        if (record.get("fingerprint"), record.get("content")) != (self._fingerprint(), self.study.content):
            return None
        return outcome if all(os.path.exists(self.folder / name) for name in record.get("files", ())) else None

    def run(self) -> Outcome:
        """Do the work. A fault of the study becomes its outcome, whose message holds no path."""
        try:
            return self._run()
        except Exception as error:
            message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            files, is_stack = self.study.files, self.study.series and self.study.series.is_stack
            stand_ins = {path: f"Slice {number}" if is_stack else "The file" for number, path in enumerate(files, 1)}
            message = without_paths(message, stand_ins).replace(str(files[0].parent), self.study.name)
            return Outcome(FAILED, message.partition("\n")[0])  # A list of series may follow, with free text in it.

    def _run(self) -> Outcome:
        if self.recipe.version != __version__:
            raise InputError(f"The worker has lungseg {__version__}, not {self.recipe.version}. Install the same one.")
        record = {"format_version": RECORD_VERSION, **self.names, "content": self.study.content}
        record |= {"inputs": self.study.inputs(), "fingerprint": self._fingerprint(), "endings": self.recipe.endings}
        with locked(self.folder):
            if not (earlier := self._earlier()).is_accepted:
                self._clear()
        scan = self.study.read()
        accepted = self._accepted_study(scan) if earlier.is_accepted else None
        is_same_scan = accepted or earlier.row_id == self.row_id
        outcome = replace(earlier if is_same_scan else Outcome(DONE, row_id=self.row_id), density=self.recipe.density)
        findings = self._findings(scan, accepted)
        with scratch_folder(self.folder) as scratch:
            if findings:
                outcome = write_outputs(findings, scan, scratch / self.recipe.job, self.recipe.endings, outcome)
            else:
                outcome = Outcome(SKIPPED, "This is a mask, by its name and its values.", row_id=self.row_id)
            write_record(record, outcome, scratch / self.recipe.job)
            with locked(self.folder):
                if self._earlier().review == outcome.review:
                    move_together(list(replacing(self.output(""), scratch)))
                    return outcome
        return self._run()  # A reader has accepted the study meanwhile.

    def _findings(self, scan: Scan, accepted: Study | None) -> Findings | None:
        """Return the job's findings, or None if the file is a mask."""
        if accepted:
            measure_with(accepted, self.recipe.density)
            return study_findings(accepted)
        if _MASK_NAME.search(self.study.place) and is_label_map(scan.image):
            return None
        return self.recipe.analyse(scan.image, self.recipe.settings, span(None))

    def _earlier(self) -> Outcome:
        return outcome_in(read_record(self.output(RECORD_ENDING)))

    def _accepted_study(self, scan: Scan) -> Study | None:
        """Return the study that a reader accepted, which is never computed again. Set that of another scan aside."""
        try:
            return Study.open(self.output(STUDY_ENDING), scan.image)
        except InputError as error:
            if self._earlier().row_id == self.row_id:
                cause = str(error).replace(str(self.output(STUDY_ENDING)), "its study file")
                advice = f"Restore it from a backup, or delete studies/{self.folder.name} to start this study afresh."
                raise InputError(f"The review of this study cannot be opened. {advice} ({cause})") from error
        with locked(self.folder):
            set_aside(self.folder, self.recipe.job)
        return None

    def _clear(self) -> None:
        """Remove the earlier run's results, which no longer hold. One that was edited since is kept, renamed."""
        move_together(list(replacing(self.output(""))))
        for scrap in self.folder.glob(f"{SCRATCH_PREFIX}*"):
            shutil.rmtree(scrap, ignore_errors=True)

    def _fingerprint(self) -> str:
        return hashlib.sha256(repr((self.recipe.digest, self.study.inputs())).encode()).hexdigest()


def set_aside(folder: Path, job: str = "") -> None:
    """Move the results of a scan that is gone to a folder of their own, where a rerun finds them if it returns."""
    aside = folder.with_name(f"replaced-{secrets.token_hex(5)}")
    with write_errors(aside):
        aside.mkdir()
    paths = [path for path in folder.iterdir() if not job or f"{job}." in path.name]
    move_together([(path, aside / path.name) for path in paths])
    for path in aside.glob(f"*{RECORD_ENDING}"):
        write_json(read_record(path) | {"study": aside.name, "case": "", "place": ""}, path)
