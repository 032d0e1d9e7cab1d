"""Programs that runtime/test_process.py runs, each in a new process: `python THIS_FILE NAME`."""

import sys

# This must precede any import that loads OpenSSL, with which juliacall may fail to start.
if sys.argv[1:] == ["run_juliacall_first"]:
    import juliacall

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module

import pytest

JULIA_SOURCE = """
    struct LinearDensity end
    function Virgil.value_and_gradient!(
        gradient::Vector{Float64}, ::LinearDensity, x::Vector{Float64}
    )
        GC.gc(false)
        x[1] == 0 && println("printed from Julia")
        gradient[1] = 2
        return 2x[1]
    end
    collect_garbage(x) = (GC.gc(false); sleep(0.001); x)
    Virgil.@api function collect_on_worker(x)
        Virgil.get_usable_thread_count() == 1 && return collect_garbage(x)
        return fetch(Threads.@spawn collect_garbage(x))
    end
    Virgil.@api function loop_forever(monitor)
        while true
            Virgil.advance!(monitor)
            GC.safepoint()
        end
    end
    LinearDensity()
"""


def check_libraries():
    import hashlib
    import ssl

    import numpy as np
    import scipy.linalg
    from astropy.io import fits
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    assert ssl.create_default_context().check_hostname
    assert hashlib.sha256().hexdigest().startswith("e3b0c442")
    assert scipy.linalg.det(2 * np.eye(3)) == 8
    assert fits.PrimaryHDU(np.eye(2)).header["NAXIS"] == 2
    FigureCanvasAgg(Figure(figsize=(1, 1))).draw()


def check_threads():
    from virgil.bridge import call
    from virgil.core import build_density_function

    density = build_density_function(call("evaluate", JULIA_SOURCE), 1)
    assert call("evaluate", "using LinearAlgebra; det([2.0 1; 1 2])") == pytest.approx(3)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda x: call("collect_on_worker", x), range(6))) == list(range(6))
        assert list(pool.map(lambda x: density([x])[0], range(6))) == list(range(0, 12, 2))
    return density


def assert_interruptible(function, wait_until_ready):
    """Send SIGINT during `function()`, after `wait_until_ready()` has returned."""
    signal_times = []

    def send_sigint():
        wait_until_ready()
        signal_times.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=send_sigint, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        function()
    assert time.monotonic() - signal_times[0] < 2


def check_monitored_call_interrupt():
    from virgil.bridge import call
    from virgil.core import call_monitored

    started_event = threading.Event()
    assert_interruptible(
        lambda: call_monitored(
            "loop_forever", progress=lambda step_count: step_count and started_event.set()
        ),
        started_event.wait,
    )
    assert call("collect_on_worker", 1) == 1


def check_model_call_interrupt():
    import numpy as np

    import virgil as vg
    from tests.support.methods import force_method

    # Direct summation of 2.6e5 pixels at 4e6 baselines would take minutes.
    image = vg.Image.from_brightness(np.ones((512, 512)), 0.1)
    u = np.linspace(1, 100, 4_000_000)
    with force_method("direct"):
        assert_interruptible(lambda: image.model(u, u, 2e-6), partial(time.sleep, 0.5))
    # This call is queued behind the interrupted one, so it returns only if that has stopped.
    values = vg.UniformDisk(1.0).model(u, u, 2e-6)
    assert values[::4000] == pytest.approx(vg.UniformDisk(1.0).model(u[::4000], u[::4000], 2e-6))
    with pytest.raises(vg.VirgilError, match="finite"):
        image.model(u * np.nan, u, 2e-6)


def check_sampling_interrupt():
    """Interrupt each installed engine in the middle of its chains, and then sample again."""
    from unittest.mock import patch  # imports ssl, so it must follow `import juliacall`

    import virgil as vg
    from virgil.inference import engines

    scene, priors = vg.UniformDisk(2.0), {"diam": vg.dist.Uniform(0.1, 5)}
    data = vg.simulate(scene, "vlti")
    for engine in vg.runtime_info()["engines"]:
        module = import_module(f"{engines.__name__}.{engine}")
        started_event, run_chains = threading.Event(), module.run_chains

        def run_monitored_chains(
            config, _, *args, started_event=started_event, run_chains=run_chains
        ):
            return run_chains(
                config, lambda step_count: step_count > 100 and started_event.set(), *args
            )

        sample = partial(vg.sample, scene, priors, data, engine=engine)
        with patch.object(module, "run_chains", run_monitored_chains):
            assert_interruptible(partial(sample, draws=10**6), started_event.wait)
        assert sample(draws=300).posterior["diam"].mean() == pytest.approx(2, abs=0.05)
        cpu_time = time.process_time()
        time.sleep(0.3)
        assert time.process_time() - cpu_time < 0.1, "the interrupted chains are still running"


def check_fork(density):
    from virgil.bridge import call
    from virgil.runtime import JuliaError

    if child_pid := os.fork():
        assert os.waitpid(child_pid, 0)[1] == 0
        assert call("collect_on_worker", 1) == 1
        return
    for function in (lambda: call("collect_on_worker", 1), lambda: density([1.0])):
        with pytest.raises(JuliaError, match="forked.*spawn"):
            function()
    sys.exit()


def get_bridge():
    import virgil

    return virgil.runtime_info()["bridge"]


def run_libraries_first():
    check_libraries()
    sigterm_event = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: sigterm_event.set())
    density = check_threads()
    check_monitored_call_interrupt()
    check_model_call_interrupt()
    check_sampling_interrupt()
    check_fork(density)
    os.kill(os.getpid(), signal.SIGTERM)
    assert sigterm_event.wait(30)
    assert os.get_blocking(sys.stdout.fileno())
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(get_bridge) == get_bridge() == os.environ["VIRGIL_BRIDGE"]


def run_julia_first_on_temporary_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(get_bridge).result() == os.environ["VIRGIL_BRIDGE"]
    check_libraries()
    check_threads()
    check_monitored_call_interrupt()
    if get_bridge() == "embedded":
        with pytest.raises(ImportError, match="embedded Julia"):
            import juliacall
    else:
        import juliacall

        assert juliacall.Main.seval("Virgil.get_usable_thread_count()") == 1


def run_juliacall_first():
    import virgil

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(get_bridge).result() == "juliacall"
    density = check_threads()
    for _ in range(50):  # collect garbage just as a thread that has called virgil ends
        with ThreadPoolExecutor(1) as pool:
            pool.submit(virgil.bridge.call, "collect_on_worker", 1).result()
        virgil.bridge.call("collect_on_worker", 1)
    check_monitored_call_interrupt()
    check_model_call_interrupt()
    check_sampling_interrupt()
    check_fork(density)
    assert juliacall.Main.seval("collect_garbage")(3) == 3


if __name__ == "__main__":
    # A shell's background job inherits SIG_IGN for SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    globals()[sys.argv[1]]()
    print("finished")
