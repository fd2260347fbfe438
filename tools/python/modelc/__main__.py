"""The `modelc` command, which executes the native compiler inside the package."""

import os
import sys

from ._compiler import BINARY


def main() -> None:
    # `diff` and `bench` then find the references that are installed beside this package.
    python = os.environ.get("MODELC_PYTHON") or sys.executable
    os.execve(BINARY, ["modelc", *sys.argv[1:]], {**os.environ, "MODELC_PYTHON": python})


if __name__ == "__main__":
    main()
