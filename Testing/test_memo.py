"""A memo answers as the function does, and calls it only for keys that it has not kept."""

import pickle
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lungseg import Cancelled
from lungseg.memo import Memo
from lungseg.threads import side_by_side


@given(st.lists(st.integers(0, 5), max_size=30), st.integers(1, 4))
def test_only_the_last_keys_are_kept(keys, kept):
    memo, calls = Memo(), []

    def square(key):
        calls.append(key)
        return key**2

    for index, key in enumerate(keys):
        calls.clear()
        assert memo.call(square, key, key=key, kept=kept) == key**2
        assert bool(calls) == (key not in list(dict.fromkeys(reversed(keys[:index])))[:kept])


def test_threads_wait_for_one_result(monkeypatch):
    monkeypatch.setenv("LUNGSEG_THREADS", "3")
    memo = Memo()

    def slow():
        time.sleep(0.02)
        return object()

    assert len(set(side_by_side(lambda _: memo.call(slow), range(3)))) == 1


def test_neither_a_cancelled_call_nor_a_pickle_keeps_anything():
    def answer(value):
        if value is None:
            raise Cancelled
        return value

    memo = Memo()
    with pytest.raises(Cancelled):
        memo.call(answer, None)
    assert memo.call(answer, 1) == 1
    assert pickle.loads(pickle.dumps(memo)).call(answer, 2) == 2
