import multiprocessing
import os
import threading
import time
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from lungseg import threads
from lungseg.cohort.local import run_locally
from lungseg.threads import THREADS_VARIABLE, both, one_blas_thread, side_by_side, thread_count


@pytest.fixture
def four_threads(monkeypatch):
    monkeypatch.setenv(THREADS_VARIABLE, "4")


def meet(count):
    """Return who came to a meeting that takes place only if that many threads work at once."""
    meeting = threading.Barrier(count, timeout=20)
    return set(side_by_side(lambda _: (meeting.wait(), threading.get_ident())[1], range(count)))


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
@pytest.mark.parametrize(
    ("variable", "quota", "expected"), [("", None, 12), ("", 3, 3), ("5", 3, 5), ("0", None, 12), ("all", 99, 12)]
)
def test_the_thread_count_follows_affinity_quota_and_choice(monkeypatch, variable, quota, expected):
    monkeypatch.setenv(THREADS_VARIABLE, variable)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(12)))
    monkeypatch.setattr(threads, "_container_cores", lambda: quota)
    assert thread_count() == expected


def test_every_thread_works_at_once(four_threads):
    assert len(meet(4)) == 4


def test_nested_calls_keep_their_order_and_use_no_further_threads(four_threads):
    seen = set()

    def cell(row, column):
        time.sleep(0.001)
        seen.add(threading.get_ident())
        return row, column

    rows = side_by_side(lambda row: side_by_side(lambda column: cell(row, column), range(6)), range(6))
    assert rows == [[(row, column) for column in range(6)] for row in range(6)]
    assert len(seen) <= 4
    assert both(lambda: 1, lambda: "two") == (1, "two")


def test_an_error_stops_the_work_and_none_outlives_the_call(four_threads):
    begun, ended = [], []

    def work(item):
        begun.append(item)
        time.sleep(0.01 * (item != 3))
        ended.append(item)
        if item in (2, 3):
            raise ValueError(item)

    with pytest.raises(ValueError, match="2"):
        side_by_side(work, range(1000))
    assert sorted(begun) == sorted(ended)
    assert len(begun) < 500


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_process_gets_threads_of_its_own(four_threads):
    meet(4)
    child = multiprocessing.get_context("fork").Process(target=meet, args=(4,))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_the_workers_of_a_batch_share_the_cores(monkeypatch):
    monkeypatch.setenv(THREADS_VARIABLE, "6")
    tasks = [SimpleNamespace(memory_bytes=0, run=thread_count)] * 2
    assert [outcome for _, outcome in run_locally(tasks, None, None)] == [3, 3]


@pytest.mark.parametrize("has_threadpoolctl", [True, False])
def test_blas_is_limited_and_set_free_again_as_in_slicer_too(monkeypatch, has_threadpoolctl):
    def counts():
        return [each["num_threads"] for each in threadpool_info() if "libscipy_openblas64_" in each["filepath"]]

    if not counts():
        pytest.skip("this numpy is not from a wheel with OpenBLAS")
    if not has_threadpoolctl:
        monkeypatch.setattr(threads, "_blas_pools", lambda: None)
    with threadpool_limits(2, "blas"):
        with one_blas_thread():
            assert counts() == [1]
        assert counts() == [2]


def test_nested_work_is_freed_while_every_thread_is_busy(monkeypatch):
    monkeypatch.setenv(THREADS_VARIABLE, "2")
    both_busy = threading.Barrier(2, timeout=30)

    def is_freed(_):
        both_busy.wait()
        array = np.zeros(2)
        reference = weakref.ref(array)
        side_by_side(array.item, range(2))
        del array
        freed = reference() is None
        both_busy.wait()
        return freed

    assert side_by_side(is_freed, range(2)) == [True, True]
