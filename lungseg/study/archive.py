"""The file of a study: a zip of one JSON document and its arrays. It holds no voxel or identity of the scan."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from lungseg import __version__
from lungseg.errors import InputError
from lungseg.files import written_whole
from lungseg.study.migration import state_of_version_1
from lungseg.study.parts import on_grid
from lungseg.study.records import DAMAGE, from_json, to_json
from lungseg.study.same_patient import ScanFingerprint
from lungseg.study.state import Snapshot, StudyState

ENDING = ".study.zip"
FORMAT_VERSION = 2
_KIND = "lungseg study"
_DOCUMENT = "study.json"
_MOST_BYTES_A_VOXEL, _SPARE_BYTES = 8, 64 * 2**20  # A file that unpacks to more could exhaust the memory.
_FORMS, _LISTS = (
    ("patient", "reading", "lobe_prompt", "margins"),
    ("own_segments", "edits", "dismissed", "matches", "lymph_nodes", "dismissed_nodes", "answers"),
)


def write_study(study: Snapshot, path: Path, known: set[str]) -> Path | None:
    """Write a study, and return the name under which the file that was there has been kept, if it has.

    It is kept if it holds a user's work that is not among ``known``: the work that this study has opened or saved.
    """
    if not path.name.lower().endswith(ENDING):
        raise InputError(f"A study's file name must end with {ENDING}, and {path.name} does not.")
    arrays: dict[str, np.ndarray] = {}
    document = {"kind": _KIND, "format_version": FORMAT_VERSION, "lungseg_version": __version__}
    document |= to_json({"scan": ScanFingerprint.of(study.image), "study": study.state}, arrays)
    work, kept = _work_in(document), None
    with written_whole(path) as scratch:
        with zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            with archive.open(_DOCUMENT, "w") as file:
                file.write(json.dumps(document).encode())
            for name, array in arrays.items():
                with archive.open(name, "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, array, allow_pickle=False)
        if _work_at(path) not in ("", work, *known):
            names = (path.with_name(f"earlier-{number}-{path.name}") for number in count(1))
            kept = path.rename(next(each for each in names if not each.exists()))
    known.add(work)
    return kept


def read_study(path: Path, image: sitk.Image, known: set[str]) -> StudyState:
    """Return the state in a file, and add its work to ``known``, since the study may now replace that."""
    with _opened(path) as (archive, document):
        if document["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was saved by a later release, {document['lungseg_version']}. Update lungseg.")
        saved, given = from_json(ScanFingerprint, document["scan"]), ScanFingerprint.of(image)
        if difference := saved.difference(given):
            raise InputError(f"{path.name} is the study of another scan: {difference}. Open it with its own CT.")
        members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
        # Version 1 stored each of the user's own segments on the whole grid.
        bytes_a_voxel = _MOST_BYTES_A_VOXEL + len(document["study"].get("own_segments", ()))
        if sum(each.file_size for each in members) > _SPARE_BYTES + bytes_a_voxel * image.GetNumberOfPixels():
            raise ValueError("No study of this scan has arrays of this size.")
        arrays = {each.filename: np.lib.format.read_array(archive.open(each), allow_pickle=False) for each in members}
        if document["format_version"] == 1:
            state = state_of_version_1(document["study"], arrays)
        else:
            state = from_json(StudyState, document["study"], arrays)
        known.add(_work_in(document))
        return state if saved.grid.matches(given.grid) else on_grid(state, saved.grid, given.grid)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo(_DOCUMENT).file_size > _SPARE_BYTES:
                raise ValueError("No study has a document of this size.")
            document = json.loads(archive.read(_DOCUMENT))
            if document["kind"] != _KIND:
                raise ValueError("This is another kind of file.")
            yield archive, document
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except (*DAMAGE, zipfile.BadZipFile, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a study that lungseg saved.") from error


def _work_at(path: Path) -> str:
    with suppress(InputError), _opened(path) as (_, document):
        return _work_in(document)
    return ""


def _work_in(document: dict[str, Any]) -> str:
    """Return a text that tells what users have done in a stored study, or an empty one if they have done nothing."""
    study = document["study"]
    lungs, candidates = study["lungs"] or {}, (study["search"] or {}).get("candidates", ())
    work = [
        [(e["facts"], e["result"] and e["result"]["measurements"]) for e in study["lesions"] if e["is_reviewed"]],
        [each["candidate"]["point_lps"] for each in candidates if each["is_rejected"]],
        [*lungs.get("lung_points", ()), *lungs.get("not_lung_points", ())],
        [each["number"] for each in lungs.get("pieces", ()) if not each["is_kept"]],
        [entry for name in _FORMS for entry in study.get(name, {}).items() if entry[1] not in (None, "", [], {})],
        [study[name] for name in _LISTS if study.get(name)],
    ]
    return json.dumps([document["scan"]["sha256"], work]) if any(work) else ""
