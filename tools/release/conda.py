"""`conda.py FOLDER SPEC...` installs packages of conda-forge. `{subdir}` in a spec is this platform's name there."""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(folder: Path, specs: list[str]) -> None:
    specs = [spec.format(subdir=rattler.Platform.current()) for spec in specs]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
