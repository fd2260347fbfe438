"""Installs conda-forge's build of an old glibc as FOLDER/sysroot: `sysroot.py VERSION FOLDER`."""

import asyncio
import platform
import sys
from pathlib import Path

import rattler


async def install(version: str, folder: Path) -> None:
    machine = platform.machine()
    package = f"sysroot_linux-{'64' if machine == 'x86_64' else machine}={version}"
    records = await rattler.solve(["conda-forge"], [package], platforms=["noarch"])
    await rattler.install(records, target_prefix=folder, show_progress=False)
    (folder / "sysroot").unlink(missing_ok=True)
    (folder / "sysroot").symlink_to(f"{machine}-conda-linux-gnu/sysroot")


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
