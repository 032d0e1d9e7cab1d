"""The timing procedure that all sides use."""

import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

BATCH_COUNT = 7


def time_call(function: Callable[[Any], Any], inputs: Sequence, budget_seconds: float) -> float:
    """Return the median seconds per warm call. Calls cycle through `inputs` to defeat caches."""
    input_cycle = itertools.cycle(inputs)

    def time_batch(call_count: int) -> float:
        batch_inputs = list(itertools.islice(input_cycle, call_count))
        start_time = time.perf_counter()
        for argument in batch_inputs:
            function(argument)
        return (time.perf_counter() - start_time) / call_count

    time_batch(2)
    call_count = 1
    while (seconds := time_batch(call_count)) * call_count < budget_seconds / (2 * BATCH_COUNT):
        call_count *= 2
    return statistics.median(
        time_batch(call_count) for _ in range(BATCH_COUNT if seconds < budget_seconds / 2 else 3)
    )
