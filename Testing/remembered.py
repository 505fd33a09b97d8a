"""Most tests give the same few phantoms to the same algorithms, so each answer is computed once and then remembered.

An algorithm's own tests run it afresh, and only its network's answers are remembered there. So does a test that is
marked ``afresh``, which it must be if it patches something inside one of the ``ALGORITHMS``.
"""

import copy
import dataclasses
import functools
import hashlib
import importlib
import inspect
import sys
import threading
from collections.abc import Mapping

import numpy as np
import pytest
import SimpleITK as sitk

from lungseg.learning.unet import UNet
from lungseg.memo import Memo
from lungseg.threads import thread_count

ALGORITHMS = {
    "lungseg.ct.phantom.chest_phantom": {"test_phantom.py"},
    "lungseg.ct.segment.segment_with": {"ct", "test_ct_inputs.py"},
    "lungseg.ct.lobes.segment.lobes_with": {"ct"},
    "lungseg.anatomy.segment.anatomy_with": {"anatomy"},
    "lungseg.anatomy.segment.find_fields": {"anatomy"},
    "lungseg.airways.segment.airways_with": {"airways"},
    "lungseg.airways.vessels.segment_vessels": {"airways"},
    "lungseg.nodules.segment.outline_lesion": {"nodules"},
    "lungseg.nodules.detection.detect.detect_nodules": {"nodules"},
    "lungseg.study.registration.register": {"test_registration.py"},
}
"""With the folders and files that hold their own tests."""
KEPT_BYTES = 800e6
"""The answers that were asked for longest ago go first."""

_answers, _lock = {}, threading.Lock()
_afresh = set()


def _parts(value, left_out=()):
    """Yield all that ``value`` holds, as arrays and bytes."""
    inner = ()
    if isinstance(value, sitk.Image):
        tags = {key: value.GetMetaData(key) for key in value.GetMetaDataKeys()}
        inner = sitk.GetArrayViewFromImage(value), value.GetOrigin(), value.GetSpacing(), value.GetDirection(), tags
    elif isinstance(value, np.ndarray):
        yield value
        inner = value.shape, value.dtype.str
    elif isinstance(value, Memo):
        pass  # What it holds changes no answer.
    elif isinstance(value, Mapping):
        inner = value.items()
    elif isinstance(value, list | tuple):
        inner = value
    elif dataclasses.is_dataclass(value):
        inner = [getattr(value, each.name) for each in dataclasses.fields(value) if each.name not in left_out]
    elif type(value).__module__.startswith("lungseg") and hasattr(value, "__dict__") and not isinstance(value, str):
        inner = vars(value).items()
    else:
        yield ascii(value).encode()
    for each in inner:
        yield from _parts(each, left_out)
    yield b";"


def _digest(value):
    """No algorithm reads the corrector that comes with lungs, which is most of their size."""
    digest = hashlib.sha1()
    for part in _parts(value, left_out=("corrector",)):
        digest.update(np.ascontiguousarray(part) if isinstance(part, np.ndarray) else part)
    return digest.digest()


def _recalled(key):
    with _lock:
        if key in _answers:
            _answers[key] = _answers.pop(key)
            return _answers[key][0]
    return None


def _keep(key, answer):
    size = sum(getattr(part, "nbytes", 0) for part in _parts(answer))
    with _lock:
        _answers[key] = answer, size
        while sum(each[1] for each in _answers.values()) > KEPT_BYTES:
            del _answers[next(iter(_answers))]


def _remembering_network(compute):
    """The number of threads is part of the question, so that a test of threads still compares two computations."""
    name_of = functools.lru_cache(32)(_digest)

    @functools.wraps(compute)
    def logits(network, volume):
        key = name_of(network), _digest(volume), thread_count()
        if (answer := _recalled(key)) is None:
            _keep(key, answer := compute(network, volume))
        return answer.copy()

    return logits


def _remembering(compute):
    """Reports of progress are repeated, so Cancel works. An answer that took any other callback is not kept."""
    signature = inspect.signature(compute)

    @functools.wraps(compute)
    def algorithm(*args, **kwargs):
        if f"{compute.__module__}.{compute.__name__}" in _afresh:
            return compute(*args, **kwargs)
        given, calls = dict(signature.bind(*args, **kwargs).arguments), []
        callbacks = {name: each for name, each in given.items() if callable(each)}
        key = compute, _digest(given | dict.fromkeys(callbacks)), frozenset(callbacks), thread_count()

        def call_back(name, *values):
            calls.append((name, values))
            return callbacks[name](*values)

        if known := _recalled(key):
            answer, reports = known
            for name, values in reports:
                callbacks[name](*values)
        else:
            answer = compute(**given | {name: functools.partial(call_back, name) for name in callbacks})
            if all(name in ("progress", "report") for name, _ in calls):
                _keep(key, (answer, calls))
        return _as_new(answer)

    return algorithm


def _as_new(answer):
    """A study tells a new result by its identity, and a test may write into a phantom's image."""
    new = copy.copy(answer)
    vars(new).update({name: sitk.Image(each) for name, each in vars(new).items() if isinstance(each, sitk.Image)})
    return new


def install():
    UNet.logits = _remembering_network(UNet.logits)
    for home, _, name in (each.rpartition(".") for each in ALGORITHMS):
        compute = getattr(importlib.import_module(home), name)
        algorithm = _remembering(compute)
        for module in [each for key, each in sys.modules.items() if key.startswith("lungseg.")]:
            if vars(module).get(name) is compute:
                setattr(module, name, algorithm)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    place, is_marked = item.path.relative_to(item.config.rootpath).parts, item.get_closest_marker("afresh")
    _afresh.clear()
    _afresh.update(name for name, own in ALGORITHMS.items() if is_marked or own.intersection(place))
