"""Install the committed tree with only Python available, and run the demo (Linux, minutes).

Julia comes from conda-forge. Every other host is routed to a loopback proxy that never responds.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIND_JULIA_SOURCE = (
    "from virgil.runtime.installation_cache import *; print(get_installation().executable)"
)
INHERITED_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "LANG")


class Sandbox:
    """A new venv and an empty home directory, with no Julia on the PATH."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.venv = directory, directory / "venv"
        subprocess.run([sys.executable, "-m", "venv", self.venv], check=True)
        self.proxy = socket.create_server(("127.0.0.1", 0))
        self.proxy.setblocking(False)
        (directory / "home").mkdir()
        address = f"http://127.0.0.1:{self.proxy.getsockname()[1]}"
        self.environment = {
            name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ
        }
        self.environment |= {
            "HOME": str(directory / "home"),
            "PATH": f"{self.venv}/bin:/usr/bin:/bin",
            "http_proxy": address,
            "https_proxy": address,
            "no_proxy": "conda.anaconda.org",
        }
        assert not shutil.which("julia", path=self.environment["PATH"])

    def run_pip(self, *arguments: object) -> None:
        command = [self.venv / "bin" / "pip", "--quiet", "--disable-pip-version-check", *arguments]
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        subprocess.run(list(map(str, command)), check=True, cwd=self.directory, env=environment)

    def start_process(self, *command: str, **environment: str) -> subprocess.Popen:
        # Without this, root could write to a read-only directory.
        privilege_prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
        return subprocess.Popen(
            [*privilege_prefix, *command],
            cwd=self.directory / "home",
            env=self.environment | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            process_group=0,
        )

    def count_connections(self) -> int:
        """Return the number of connections to the proxy since the last call."""
        try:
            self.proxy.accept()[0].close()
        except BlockingIOError:
            return 0
        return 1 + self.count_connections()

    def set_writable(self, is_writable: bool) -> None:
        subprocess.run(["chmod", "-R", "u+w" if is_writable else "a-w", self.venv], check=True)


def wait_for_output(process: subprocess.Popen) -> str:
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


def read_until(process: subprocess.Popen, expected_text: str) -> None:
    output = ""
    while expected_text not in output:
        line = process.stdout.readline()
        assert line, f"the output ended without {expected_text!r}:\n{output}"
        output += line


def interrupt_process(process: subprocess.Popen, signal_number: int) -> float:
    start_time = time.monotonic()
    os.killpg(process.pid, signal_number)
    process.communicate()
    assert process.returncode != 0
    return time.monotonic() - start_time


def check_julia_discovery(sandbox: Sandbox) -> None:
    offline_process = sandbox.start_process("virgil", "setup", PYTHON_JULIAPKG_OFFLINE="yes")
    read_until(offline_process, "Setting up Julia")
    while not any((sandbox.directory / "home").glob(".cache/virgil-julia/conda/packages/*/")):
        assert offline_process.poll() is None, offline_process.communicate()[0]
        time.sleep(0.05)
    interrupt_process(offline_process, signal.SIGKILL)
    start_time = time.monotonic()
    processes = [
        sandbox.start_process("python", "-c", FIND_JULIA_SOURCE, PYTHON_JULIAPKG_OFFLINE="yes")
        for _ in "ab"
    ]
    assert "".join(map(wait_for_output, processes)).count("Setting up Julia") == 1
    assert sandbox.count_connections() == 0
    print(
        "Offline, two concurrent processes, after a killed download: "
        f"{time.monotonic() - start_time:.0f} s"
    )

    start_time, online_process = time.monotonic(), sandbox.start_process("virgil", "setup")
    read_until(online_process, "cannot be reached")
    elapsed_seconds = time.monotonic() - start_time
    print(f"Unresponsive Julia servers time out after {elapsed_seconds:.0f} s")
    assert elapsed_seconds < 20 and sandbox.count_connections() == 1
    read_until(online_process, "Compiling")
    time.sleep(5)
    print(
        f"Ctrl-C ends the compilation in {interrupt_process(online_process, signal.SIGINT):.1f} s"
    )


def check_demo(sandbox: Sandbox, title: str) -> None:
    start_time = time.monotonic()
    shutil.rmtree(sandbox.directory / "home" / "virgil_demo", ignore_errors=True)
    output = wait_for_output(sandbox.start_process("virgil", "demo", no_proxy=""))
    assert any((sandbox.directory / "home" / "virgil_demo").glob("*.png")), output
    assert sandbox.count_connections() == 0
    print(f"The demo from {title}, with no network: {time.monotonic() - start_time:.0f} s")


def check_installation(sandbox: Sandbox) -> None:
    sandbox.run_pip("wheel", "--no-deps", ROOT)
    sandbox.run_pip("install", *sandbox.directory.glob("*.whl"))
    assert any(sandbox.venv.glob("lib/*/site-packages/virgil/julia/ext/*.jl"))
    sandbox.set_writable(False)
    check_julia_discovery(sandbox)
    start_time = time.monotonic()
    processes = [sandbox.start_process("virgil", "info") for _ in "ab"]
    assert all(str(sandbox.venv) in output for output in map(wait_for_output, processes))
    print(f"Compiling, two concurrent processes: {time.monotonic() - start_time:.0f} s")
    check_demo(sandbox, "a read-only wheel install")
    sandbox.set_writable(True)
    sandbox.run_pip("install", "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}")
    check_demo(sandbox, "git")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        check_installation(Sandbox(Path(directory)))
