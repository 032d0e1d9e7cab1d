"""Install a conda package, unless it is installed. Usage: SPECIFICATION CHANNEL PREFIX."""

import asyncio
import os
import shutil
import sys
import traceback
from pathlib import Path

import rattler
from filelock import FileLock


async def install_package(specification: str, channel: str, prefix: Path) -> None:
    print("Solving dependencies")
    records = await rattler.solve(
        [channel],
        [specification],
        gateway=rattler.Gateway(prefix.parent / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Downloading and unpacking {len(records)} packages ({megabytes:.0f} MB)")
    await rattler.install(records, prefix, prefix.parent / "packages", show_progress=False)


def ensure_installed(specification: str, channel: str, prefix: Path) -> None:
    # Conda packages record their prefix, so it cannot be staged elsewhere and renamed.
    marker_path = prefix / "complete"
    with FileLock(f"{prefix}.lock"):
        if not (marker_path.exists() and (prefix / "bin" / "julia").exists()):
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(install_package(specification, channel, prefix))
            marker_path.touch()


if __name__ == "__main__":
    try:
        ensure_installed(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
    except Exception as error:
        traceback.print_exc()
        print("ERROR:", *str(error).split(), flush=True)
        os._exit(1)
    os._exit(0)  # rattler's threads can crash the interpreter during its shutdown.
