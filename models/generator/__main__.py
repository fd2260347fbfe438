"""Checks generated graphs, with a process for each core, or replays recipes."""

import argparse
import multiprocessing
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from .checks import check_recipe, check_seed
from .judge import UNJUDGED

# More would mean that the generator, or the interpreters' installation, is at fault.
MOST_UNJUDGED_SHARE = 0.005


def main() -> int:
    parser = argparse.ArgumentParser(prog="generator", description=__doc__)
    parser.add_argument("judge", type=Path, help="the modelc-fuzz program")
    parser.add_argument("--driver", type=Path, help="the GPU emulator's shared build, which adds targets for GPUs")
    parser.add_argument("--targets", default="", help="takes only the targets whose names start with this")
    parser.add_argument("--count", type=int, default=0, help="how many graphs to generate")
    parser.add_argument("--seed", type=int, default=0, help="the first graph's seed")
    # One fault fails many graphs, and shrinking each is slow.
    parser.add_argument("--failures", type=int, default=5, help="how many end the run")
    parser.add_argument("--replay", type=Path, nargs="*", default=[], help="recipes to check")
    parser.add_argument("--recipes", type=Path, default=Path(__file__).with_name("regressions"), help="for failures")
    parser.add_argument("--models", type=Path, default=Path("../target/fuzz").resolve(), help="for their models")
    arguments = parser.parse_args()

    failures, checked, remarks = 0, 0, Counter[str | None]()
    # A process that has imported the interpreters is not safe to fork.
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")) as pool:
        seeds = range(arguments.seed, arguments.seed + arguments.count)
        jobs = [pool.submit(check_recipe, arguments, path) for path in arguments.replay]
        for job in jobs + [pool.submit(check_seed, arguments, seed) for seed in seeds]:
            checked += 1
            report, remark = job.result()
            remarks[remark] += 1
            if report:
                failures += 1
                print(report, end="\n\n", flush=True)
            elif checked % 250 == 0:
                print(f"checked {checked}", file=sys.stderr)
            if failures == arguments.failures:
                pool.shutdown(cancel_futures=True)
                break
    print(f"{checked - failures} of {checked} graphs agree")
    for remark in filter(None, remarks):
        print(f"{remarks[remark]} {remark}", file=sys.stderr)
    return 1 if failures or remarks[UNJUDGED] > 1 + checked * MOST_UNJUDGED_SHARE else 0


if __name__ == "__main__":
    sys.exit(main())
