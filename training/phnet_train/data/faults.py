"""Gathering a data set's faults, so that the user hears of them all at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from phnet.errors import PHNetError, WriteError
from phnet_train.data.case import Case

T = TypeVar("T")
_READERS = 4  # at most, since each holds a whole scan


def for_each(
    work: Callable[[Case], T], cases: Sequence[Case], known_faults: Sequence[str] = ()
) -> dict[Case, T]:
    """Work on several cases at a time, and raise all their faults together."""
    import torch  # which knows how many cores are ours. Scoring masks does without it.

    def attempt(case: Case) -> T | PHNetError:
        try:
            return work(case)
        except PHNetError as error:
            return error

    results, faults = {}, list(known_faults)
    pool = ThreadPoolExecutor(min(torch.get_num_threads(), _READERS))
    try:
        for case, result in zip(cases, pool.map(attempt, cases), strict=True):
            if not isinstance(result, PHNetError):
                results[case] = result
            elif isinstance(result, WriteError):
                raise result  # a full disk is no fault of this case's, nor of the next
            else:
                lines = (f"{case.name}: {line}" for line in str(result).splitlines())
                faults += [line for line in lines if line not in known_faults]
    finally:
        pool.shutdown(cancel_futures=True)
    refuse(faults)
    return results


def refuse(faults: list[str]) -> None:
    """Raise one error that lists all the faults, if there are any."""
    if len(faults) > 1:
        raise PHNetError("\n".join([f"The data set has {len(faults)} faults.", *faults]))
    if faults:
        raise PHNetError(faults[0])
