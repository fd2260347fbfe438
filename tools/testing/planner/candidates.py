"""Times the planner's best few candidates for each layer of a model, and prints how far its first choice is from the
fastest.

The candidates are the register tiles next in the estimate, and the plans without each kind of loop nest. A layer is the
shortest run of kernels that computes the same nodes in every candidate.
"""

import argparse
import json
import subprocess
from collections import defaultdict

NESTS = ["fuse-attention", "winograd", "form-groups", "block-reductions"]
Kernel = tuple[frozenset[str], float, str]


def candidates(modelc: str, tiles: int) -> dict[str, list[str]]:
    """Each one's flags, from the planner's first choice on."""
    pipeline = subprocess.run([modelc, "--print-pipeline"], capture_output=True, text=True, check=True).stdout.strip()
    ranked = {f"tile {n}": [f'--data-layout=dl_spec<"modelc.tile_choice" = {n}>'] for n in range(tiles)}
    return ranked | {f"no {name}": ["--pipeline", pipeline.replace(f"{name},", "")] for name in NESTS}


def profile(command: list[str]) -> list[Kernel]:
    done = subprocess.run([*command, "--profile", "--json"], stdout=subprocess.PIPE, check=True)
    kernels = sorted(json.loads(done.stdout)["results"][0]["profile"]["kernels"], key=lambda kernel: kernel["step"])
    return [(frozenset(kernel["nodes"].split(", ")), kernel["seconds"], kernel["schedule"]) for kernel in kernels]


def layers(profiles: list[list[Kernel]]) -> dict[str, str]:
    """For each node, one node that stands for all that share a kernel with it in any candidate."""
    leaders: dict[str, str] = {}

    def leader(node: str) -> str:
        while leaders.setdefault(node, node) != node:
            node = leaders[node]
        return node

    for nodes, _, _ in (kernel for kernels in profiles for kernel in kernels):
        first, *others = sorted(nodes)
        for node in [first, *others]:
            leaders[leader(node)] = leader(first)
    return {node: leader(node) for node in list(leaders)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modelc", default="target/release/modelc")
    parser.add_argument("--tiles", type=int, default=3, help="how many of each Eval's best tiles to time")
    parser.add_argument("model")
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="further flags of `modelc bench`")
    arguments = parser.parse_args()

    command = [arguments.modelc, "bench", arguments.model, *arguments.flags]
    profiles = {name: profile(command + flags) for name, flags in candidates(arguments.modelc, arguments.tiles).items()}
    layer_of = layers(list(profiles.values()))
    seconds: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    plans: dict[str, dict[str, str]] = defaultdict(lambda: defaultdict(str))
    for name, kernels in profiles.items():
        for nodes, time, schedule in kernels:
            seconds[layer_of[min(nodes)]][name] += time
            plans[layer_of[min(nodes)]][name] += schedule + " "

    rows = []
    for layer, times in seconds.items():
        # A candidate with the first choice's own kernels is only another measurement of it.
        first = min(
            time for name, time in times.items() if plans[layer][name] == plans[layer].get("tile 0", plans[layer][name])
        )
        name = min(times, key=lambda name: times[name])
        rows.append((first - times[name], first, name, layer))
    for loss, first, name, layer in sorted(rows, reverse=True)[:10]:
        print(f"{first * 1e6:10.1f} µs, {loss * 1e6:8.1f} less with {name:20} {layer[:60]!r}")
    lost, total = sum(row[0] for row in rows), sum(row[1] for row in rows)
    print(f"The first choices take {total * 1e3:.3f} ms, {lost / (total - lost):.1%} more than the fastest candidates.")


if __name__ == "__main__":
    main()
