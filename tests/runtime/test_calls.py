"""Values, errors and monitored calls between Python and Julia."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from virgil.bridge import call
from virgil.core import build_density_function, call_monitored, has_package
from virgil.errors import VirgilError
from virgil.runtime import Handle, JuliaError


@pytest.fixture(scope="module")
def echo():
    identity = call("evaluate", "identity")
    return lambda value: call("apply", identity, value)


def apply_source(source, *args):
    return call("apply", call("evaluate", source), *args)


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats()
    | st.complex_numbers()
    | st.text()
)
ARRAYS = hnp.arrays(
    st.sampled_from(["f8", "i8", "c16", "?"]), hnp.array_shapes(min_side=0, max_side=3)
)
VALUES = st.recursive(
    SCALARS | ARRAYS,
    lambda children: st.lists(children) | st.dictionaries(st.text(), children),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(value=VALUES)
def test_call_round_trips_values(echo, value):
    result = echo(value)
    assert type(result) is type(value)
    np.testing.assert_equal(result, value)


@pytest.mark.parametrize("dtype", ["f8", ">f8", "f4", ">i2", "u1"])
def test_call_preserves_array_index_order(dtype):
    array = np.arange(48).reshape(2, 4, 6).astype(dtype)[:, :, ::2]
    assert apply_source("getindex", array, 2, 1, 3) == array[1, 0, 2]


def test_call_converts_julia_containers():
    result = call("evaluate", '(; a=(1, :b), c=["d"], e=1:2, f=trues(1), g=Dict(:h => 1.5))')
    expected = {"a": [1, "b"], "c": ["d"], "e": [1, 2], "f": [True], "g": {"h": 1.5}}
    np.testing.assert_equal(result, expected)


def test_handle_is_released_on_deletion():
    count_handles = call("evaluate", "() -> length(Virgil.HANDLES)")
    initial_count = call("apply", count_handles)
    handle = call("evaluate", "Ref(3)")
    assert isinstance(handle, Handle)
    assert apply_source("getindex", copy.deepcopy(handle)) == 3
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(handle)
    count_with_handle = call("apply", count_handles)
    del handle
    assert call("apply", count_handles) < count_with_handle <= initial_count + 1


@pytest.mark.parametrize("value", [object(), {1: 2}, np.array(["a"])])
def test_call_raises_on_unsupported_type(echo, value):
    with pytest.raises(TypeError, match="cannot pass"):
        echo(value)


def test_call_raises_without_julia_stack_trace():
    with pytest.raises(VirgilError, match="^no flux$"):
        call("evaluate", 'fetch(@async Virgil.throw_input_error("no flux"))')
    with pytest.raises(JuliaError, match="^a failure$"):
        call("evaluate", 'error("a failure")')


def test_has_package_detects_installed_packages():
    assert has_package("LinearAlgebra")
    assert not has_package("NoSuchPackage")


def test_build_density_function_runs_new_method_on_multiple_threads():
    quadratic = call(
        "evaluate",
        """
        struct Quadratic end
        function Virgil.value_and_gradient!(
            gradient::Vector{Float64}, ::Quadratic, x::Vector{Float64}
        )
            x[1] < 0 && Virgil.throw_input_error("negative")
            x[1] == 100 && GC.gc(false)
            gradient[1], gradient[2] = -x[1], -x[2]
            return -(x[1]^2 + x[2]^2) / 2
        end
        Quadratic()
        """,
    )
    density = build_density_function(quadratic, 2)
    points = [[i % 500, 1.0] for i in range(2000)]
    with ThreadPoolExecutor(4) as pool:
        logp, gradient = zip(*pool.map(density, points), strict=True)
    np.testing.assert_array_equal(gradient, -np.array(points))
    np.testing.assert_array_equal(logp, -np.sum(np.square(points), axis=1) / 2)
    with pytest.raises(VirgilError, match="negative"):
        density([-1, 0])
    with pytest.raises(VirgilError, match="2 parameters"):
        density([1.0])


def test_call_wakes_blocked_thread_after_another_returns():
    sleep = call("evaluate", "sleep")
    call("apply", sleep, 0.001)
    for _ in range(3):
        threads = [
            threading.Thread(target=call, args=("apply", sleep, seconds), daemon=True)
            for seconds in (0.03, 0.06)
        ]
        for thread in threads:
            thread.start()
            thread.join(0.01)
        threads[-1].join(30)
        assert not threads[-1].is_alive()


def test_call_monitored_reports_progress_and_cancels():
    call(
        "evaluate",
        """
        const is_counting = Ref(false)
        Virgil.@api function count_steps(monitor, n)
            is_counting[] = true
            try
                foreach(_ -> (sleep(0.01); Virgil.advance!(monitor)), 1:n)
            finally
                is_counting[] = false
            end
            return n
        end
        """,
    )
    step_counts = []
    assert call_monitored("count_steps", 25, progress=step_counts.append) == 25
    assert step_counts == sorted(step_counts) and step_counts[0] < step_counts[-1] == 25

    def raise_interrupt(step_count):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        call_monitored("count_steps", 10**9, progress=raise_interrupt)
    assert not call("evaluate", "is_counting[]")
