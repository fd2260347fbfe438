"""`sysroot.py VERSION FOLDER` installs conda-forge's glibc as FOLDER/sysroot, and a libgcc for it in FOLDER/lib."""

import asyncio
import platform
import sys
from pathlib import Path

import rattler


async def install(version: str, folder: Path) -> None:
    machine = platform.machine()
    subdir = f"linux-{'64' if machine == 'x86_64' else machine}"
    specs = [f"sysroot_{subdir}={version}", "libgcc"]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=folder, show_progress=False)
    (folder / "sysroot").unlink(missing_ok=True)
    (folder / "sysroot").symlink_to(f"{machine}-conda-linux-gnu/sysroot")


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
