"""Model files: named arrays in an ``.npz`` with a kind, a format version and their provenance.

Each kind of model counts its own versions. Its class passes the present one to ``save_model`` and ``load_model``.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from lungseg.errors import InputError
from lungseg.files import written_whole

SHIPPED = Path(__file__).parent / "models"


class Arrays(dict[str, np.ndarray]):
    """The arrays of one model file. Asking for one that it lacks is an ``InputError``."""

    def __missing__(self, name: str) -> NoReturn:
        raise InputError(f"The model file is damaged: it lacks '{name}'. Train it again or choose another.")

    def part(self, prefix: str) -> "Arrays":
        """Return the arrays that ``prefixed`` stored under ``prefix``."""
        start = prefix + "."
        return Arrays({name.removeprefix(start): array for name, array in self.items() if name.startswith(start)})


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Name the arrays of one part of a model, so that several parts share a file."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def save_model(
    path: str | os.PathLike[str],
    kind: str,
    arrays: Mapping[str, np.ndarray],
    provenance: Mapping[str, Any],
    version: int = 1,
) -> None:
    """Write a model whole. ``provenance`` is JSON: training cases, licences and command."""
    header = {"kind": kind, "format_version": version, "provenance": dict(provenance)}
    with written_whole(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, lungseg=np.array(json.dumps(header)), **arrays)  # type: ignore[arg-type]


def load_model(path: str | os.PathLike[str], kind: str, version: int = 1) -> tuple[Arrays, dict[str, Any]]:
    """Return the arrays and provenance of a model of this kind, whose format is ``version`` or an earlier one."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = Arrays(archive)
        header = json.loads(str(arrays.pop("lungseg")))
        found, written, provenance = header["kind"], int(header["format_version"]), dict(header["provenance"])
    except OSError as error:
        raise InputError(f"Cannot open the model {path}: {error.strerror or error}.") from error
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is not a lungseg model. Choose a file that lungseg trained.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or is not a model file. Train it again or choose another.") from error
    if found != kind:
        raise InputError(f"{path} is a model of kind '{found}', and this job needs '{kind}'. Choose another model.")
    if written > version:
        raise InputError(f"{path} is from a newer lungseg (model format {written}). Update lungseg to use it.")
    return arrays, provenance
