"""Starts a Ray cluster that stays on this machine. For a real one, call `ray.init(address)` instead."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Ray reads these when it is imported. Despite its name, the first keeps it to loopback on Linux too.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")

import ray  # noqa: E402


@contextmanager
def cluster(workers: int) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as home:
        # Even with usage statistics off, Ray asks the clouds' metadata services where it runs unless it has this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ["HOME"] = home
        with ray.init("local", num_cpus=workers, include_dashboard=False, object_store_memory=1 << 29):
            yield
