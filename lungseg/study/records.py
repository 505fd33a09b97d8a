"""The one serialiser of stored records: dataclasses to JSON values and back, by their type hints and without pickle.

The names of stored fields are a file format. A new field needs a default, and a renamed one needs a migration.
A field whose metadata has ``"stored": False`` is left out.
"""

import base64
import zlib
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import SimpleITK as sitk

from lungseg.imaging.grid import Grid, Point
from lungseg.nodules.methods.mixture import HistogramFit
from lungseg.notices import Notice

_LARGEST_INLINE_ARRAY = 64  # Points and matrices then stay readable in the JSON.


def to_json(value: Any, arrays: MutableMapping[str, np.ndarray] | None = None) -> Any:
    """Return a value as JSON values. Large arrays are packed, or go into ``arrays`` if that is given."""
    if is_dataclass(value):
        kind: Any = type(value)
        return {name: to_json(getattr(value, name), arrays) for name in _stored_fields(kind)}
    if isinstance(value, sitk.Image):
        return to_json({"grid": Grid.of(value), "voxels": sitk.GetArrayFromImage(value)}, arrays)
    if isinstance(value, np.ndarray):
        flat = np.packbits(value) if value.dtype == bool else value.ravel()
        stored: Any = f"{len(arrays or ())}.npy"
        if flat.size <= _LARGEST_INLINE_ARRAY:
            stored = flat.tolist()
        elif arrays is None:
            stored = {"zlib": base64.b64encode(zlib.compress(flat.tobytes(), 1)).decode()}
        else:
            arrays[stored] = flat
        return {"type": value.dtype.name, "shape": list(value.shape), "values": stored}
    if isinstance(value, Mapping):
        return {str(key): to_json(item, arrays) for key, item in value.items()}
    if isinstance(value, Notice):
        return {"text": str(value), "code": value.code, "audience": value.audience, "brief": value.brief}
    if isinstance(value, slice):
        return [int(value.start), int(value.stop)]
    if isinstance(value, list | tuple):
        return [to_json(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def from_json(kind: Any, stored: Any, arrays: Mapping[str, np.ndarray] | None = None) -> Any:
    """Return the value of type ``kind`` that ``to_json`` stored. What does not fit raises one of ``DAMAGE``."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        options = [part for part in parts if part is not NoneType]
        is_none = stored is None and NoneType in parts
        return stored if is_none or len(options) > 1 else from_json(options[0], stored, arrays)
    if isinstance(kind, type) and is_dataclass(kind):
        hints = _stored_fields(kind)
        return kind(**{name: from_json(hints[name], item, arrays) for name, item in stored.items()})
    if kind is sitk.Image:
        return from_json(Grid, stored["grid"], arrays).to_image(from_json(np.ndarray, stored["voxels"], arrays))
    if kind is np.ndarray:
        flat = (arrays or {})[stored["values"]] if isinstance(stored["values"], str) else stored["values"]
        if isinstance(flat, dict):
            packed_type = "uint8" if stored["type"] == "bool" else stored["type"]
            flat = np.frombuffer(bytearray(zlib.decompress(base64.b64decode(flat["zlib"]))), packed_type)
        if stored["type"] == "bool":
            flat = np.unpackbits(np.asarray(flat, np.uint8))[: int(np.prod(stored["shape"]))].view(bool)
        return np.asarray(flat, stored["type"]).reshape(stored["shape"])
    if origin in (dict, Mapping):
        return {parts[0](key): from_json(parts[1], item, arrays) for key, item in stored.items()}
    if origin is tuple and parts[-1] is not Ellipsis:
        return tuple(from_json(part, item, arrays) for part, item in zip(parts, stored, strict=True))
    if origin in (tuple, list):
        return origin(from_json(parts[0], item, arrays) for item in stored)
    if kind in (str, Notice) and isinstance(stored, dict):
        return Notice(**stored)
    if kind is slice:
        return slice(*map(int, stored))
    if kind is not Any and origin is not Literal and not isinstance(stored, int | float if kind is float else kind):
        raise TypeError(f"{stored!r} is no {kind.__name__}")
    return stored


def with_points_moved(value: Any, move: Callable[[Point], Point], kind: Any = None) -> Any:
    """Return a record that holds no masks with ``move`` applied to every ``Point`` in it."""
    if is_dataclass(value) and not isinstance(value, type):
        kind = type(value)
        hints = _stored_fields(kind).items()
        return replace(value, **{name: with_points_moved(getattr(value, name), move, hint) for name, hint in hints})
    parts = [part for part in get_args(kind) if part not in (NoneType, Ellipsis)]
    if value is None or not parts:
        return value
    if kind == Point:
        return move(value)
    if get_origin(kind) in (Union, UnionType):
        return with_points_moved(value, move, parts[0])
    if isinstance(value, Mapping):
        return {key: with_points_moved(item, move, parts[1]) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(with_points_moved(item, move, parts[index % len(parts)]) for index, item in enumerate(value))
    return value


DAMAGE = (AttributeError, KeyError, TypeError, ValueError, zlib.error)


@cache
def _stored_fields(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind, localns={"np": np, "sitk": sitk, "HistogramFit": HistogramFit})
    return {each.name: hints[each.name] for each in fields(kind) if each.metadata.get("stored", True)}
