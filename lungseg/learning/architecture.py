"""How a model file states what each of its parts is, and which inputs it was trained on."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lungseg.errors import InputError

_KEY = "architecture"


def describe(kind: str, inputs: Sequence[str], **details: Any) -> dict[str, np.ndarray]:
    """Return the array that states a part's type, the names of its inputs and any other JSON details."""
    return {_KEY: np.array(json.dumps({"type": kind, "inputs": list(inputs), **details}))}


def read_architecture(arrays: Mapping[str, np.ndarray], kind: str, inputs: Sequence[str]) -> dict[str, Any]:
    """Return what ``describe`` stored, and refuse a part of another type or with other inputs."""
    try:
        stated = dict(json.loads(str(arrays[_KEY])))
    except (ValueError, TypeError) as error:
        raise InputError("The model file is damaged: its architecture is unreadable. Train it again.") from error
    if (stated.get("type"), stated.get("inputs")) != (kind, list(inputs)):
        raise InputError(
            f"The model file holds a {stated.get('type')} of {stated.get('inputs')}, "
            f"and this job needs a {kind} of {list(inputs)}. Train it again or choose another."
        )
    return stated


def has_architecture(arrays: Mapping[str, np.ndarray]) -> bool:
    """Return whether a part states its architecture, which those written by lungseg 0.1.0 do not."""
    return _KEY in arrays
