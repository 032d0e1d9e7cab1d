"""Results are identical with and without an executor, including a real dask cluster."""

import functools
import multiprocessing
import os
import signal
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import virgil as vg
from virgil import dist
from virgil.bridge import call
from virgil.inference.tasks import run_tasks

pytestmark = pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")

SCENE = vg.System(star=vg.UniformDisk(0.8), comp=vg.PointSource(0.05, 3.0, -4.0))
PRIORS = {
    "star.diam": dist.Uniform(0.1, 3),
    "comp.flux": dist.LogUniform(1e-3, 1),
    "comp.dra": dist.Uniform(-8, 8),
    "comp.ddec": dist.Uniform(-8, 8),
}


@functools.cache
def simulate_night(seed=0):
    return vg.simulate(SCENE, "vlti", seed=seed)


def run_fit_each(executor):
    fits = vg.fit_each(
        SCENE, PRIORS, {f"star {k}": simulate_night(k) for k in range(3)}, executor=executor
    )
    return [[name, best.vector, best.covariance] for name, best in fits.items()]


def run_multistart(executor):
    best = vg.fit(SCENE, PRIORS, simulate_night(), starts=10, executor=executor)
    return [[mode.vector, mode.hits] for mode in best.modes]


def run_bootstrap(executor):
    return vg.bootstrap(vg.fit(SCENE, PRIORS, simulate_night()), 25, executor=executor).vectors


def run_sample(executor):
    idata = vg.sample(
        SCENE, PRIORS, simulate_night(), draws=50, tune=50, chains=3, executor=executor
    )
    return [idata.posterior[path].values for path in PRIORS]


def run_find_companion(executor):
    result = vg.find_companion(simulate_night(), 8.0, nulls=100, noise="quoted", executor=executor)
    return [result.delta_chi2_map, result.peaks, result.significance, vars(result.calibration)]


JOBS = [run_fit_each, run_multistart, run_bootstrap, run_sample, run_find_companion]


@functools.cache
def run_without_executor(job):
    return job(None)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    vg.runtime_info()
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=tmp_path_factory.mktemp("dask"),
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("job", JOBS)
def test_results_are_independent_of_executor(client, job):
    single_worker_executor = client.get_executor(workers=[min(client.nthreads())], pure=False)
    with ThreadPoolExecutor(3) as thread_pool:
        for executor in (client.get_executor(), single_worker_executor, thread_pool):
            np.testing.assert_equal(job(executor), run_without_executor(job))


def get_thread_counts(_):
    from threadpoolctl import threadpool_info

    julia_thread_count = call("evaluate", "Threads.nthreads(:default)")
    blas_thread_count = max(pool["num_threads"] for pool in threadpool_info())
    return call("get_thread_count"), julia_thread_count, blas_thread_count


def test_run_tasks_limits_each_task_to_one_thread(client):
    assert set(run_tasks(get_thread_counts, range(4), client.get_executor(), "")) == {(1, 1, 1)}
    initial_thread_count = vg.runtime_info()["threads"]
    with ThreadPoolExecutor(2) as thread_pool:
        assert {
            counts[0] for counts in run_tasks(get_thread_counts, range(4), thread_pool, "")
        } == {1}
    assert vg.runtime_info()["threads"] == initial_thread_count


def test_fit_each_names_target_of_worker_error(client):
    with pytest.raises(vg.VirgilError, match="target bad: data must be"):
        vg.fit_each(
            SCENE, PRIORS, {"good": simulate_night(), "bad": 3}, executor=client.get_executor()
        )


def run_and_kill_first_worker(marker_path, function, *args):
    result = function(*args)
    try:
        marker_path.touch(exist_ok=False)
    except FileExistsError:
        return result
    os.kill(os.getpid(), signal.SIGKILL)


class WorkerKillingExecutor(Executor):
    """Kills the first worker that finishes a task, before it returns the result."""

    def __init__(self, executor, marker_path):
        self.submit = functools.partial(executor.submit, run_and_kill_first_worker, marker_path)


def test_bootstrap_is_unchanged_by_killed_worker(client, tmp_path):
    initial_workers = set(client.nthreads())
    result = run_bootstrap(WorkerKillingExecutor(client.get_executor(), tmp_path / "killed"))
    assert len(initial_workers - set(client.nthreads())) == 1
    np.testing.assert_equal(result, run_without_executor(run_bootstrap))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_runs_in_pool_forked_after_julia_started():
    expected = run_without_executor(run_multistart)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        np.testing.assert_equal(run_multistart(pool), expected)
        with pytest.raises(vg.VirgilError, match="target 0"):
            vg.fit_each(SCENE, PRIORS, [3], executor=pool)


def test_fit_each_raises_on_invalid_executor_settings(client, monkeypatch):
    with pytest.raises(vg.VirgilError, match="get_executor"):
        run_fit_each(client)
    monkeypatch.setenv("VIRGIL_WORKER_THREADS", "all")
    with ThreadPoolExecutor(1) as pool, pytest.raises(vg.VirgilError, match="WORKER_THREADS"):
        run_fit_each(pool)
