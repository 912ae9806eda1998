"""The threads that heavy work runs on."""

import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from oddsmith._base.threads import blocks, map_ordered, paired_blocks, thread_count, threads


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_results_keep_their_order_and_each_item_counts_on_one_thread():
    with threads(3):
        assert map_ordered(lambda i: (i, thread_count()), range(20)) == [(i, 1) for i in range(20)]
        assert thread_count() == 3


def test_an_inner_map_borrows_the_threads_that_have_no_item():
    meeting = threading.Barrier(2, timeout=30)

    def work(i):
        return sorted(map_ordered(lambda _: meeting.wait(), range(2))) if i else None

    with threads(3):
        assert map_ordered(work, range(2)) == [None, [0, 1]]


@pytest.mark.parametrize(("outer", "inner"), [(2, None), (4, 1)])
def test_an_inner_map_borrows_no_thread_that_is_busy_or_forbidden(outer, inner):
    meeting = threading.Barrier(2, timeout=30)

    def work(_):
        meeting.wait()
        with threads(inner):
            counts = map_ordered(lambda _: threading.active_count(), range(5))
        meeting.wait()
        return max(counts)

    before = threading.active_count()
    with threads(outer):
        assert map_ordered(work, range(2)) == [before + 1] * 2


def test_an_error_reaches_the_caller_and_leaves_no_thread():
    before = threading.active_count()
    with threads(2), pytest.raises(ZeroDivisionError):
        map_ordered(lambda i: 1 / i, range(-5, 5))
    assert threading.active_count() == before


def test_an_exit_on_another_thread_reaches_the_caller():
    meeting = threading.Barrier(2, timeout=30)
    caller = threading.current_thread()

    def work(_):
        meeting.wait()
        if threading.current_thread() is not caller:
            raise SystemExit(3)

    with threads(2), pytest.raises(SystemExit):
        map_ordered(work, range(2))


def test_the_first_item_to_fail_decides_the_error_whichever_fails_sooner():
    later_failed = threading.Event()

    def work(i):
        if i:
            later_failed.set()
            raise KeyError(i)
        assert later_failed.wait(30)
        raise IndexError(i)

    with threads(2), pytest.raises(IndexError):
        map_ordered(work, range(4))


@pytest.mark.parametrize(("length", "size"), [(0, 5), (10, 3), (10, 0), (7, 7)])
def test_blocks_cover_the_range(length, size):
    parts = [range(length)[part] for part in blocks(length, size)]
    assert [i for part in parts for i in part] == list(range(length))
    assert max(map(len, parts)) <= max(size, 1)


@pytest.mark.parametrize(("length", "count"), [(0, 1), (100, 1), (101, 2), (250, 4), (1700, 18)])
def test_paired_blocks_are_one_or_an_even_number(length, count):
    assert len(paired_blocks(length, 100)) == count


def test_blas_is_serial_during_a_call_and_as_it_was_afterwards():
    with threads(1):
        pass
    with threadpool_limits(2, "blas"):
        with threads(2), threads(None):
            assert blas_threads() == {1}
        assert blas_threads() == {2}
