"""The compiler's flags as keyword arguments, and their translation to its command line."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from .errors import ArgumentError

Shape = Sequence[int | str | None]
"""An input's extents. A name or `None` leaves one open."""
Path = str | os.PathLike[str]


class Flags(TypedDict, total=False):
    """Each is the command's flag of the same name; `plugin_arguments` is `-X`."""

    target: str | Sequence[str]
    os: Literal["linux", "windows", "macos", "ios", "ios-simulator", "android", "web", "none"]
    soname: str
    data_layout: str | Sequence[str]
    shape: Shape | Mapping[str, Shape]
    dim: Mapping[str, int | tuple[int, int]]
    carry: str | Sequence[str] | Mapping[str, str]
    keep: str | Sequence[str]
    fix: Mapping[str, float | Path]
    picture: str | Mapping[str, str]
    range: tuple[float, float]
    mean: float | Sequence[float]
    std: float | Sequence[float]
    bgr: bool
    layout: Literal["nchw", "nhwc"]
    sample_rate: int
    labels: Path
    weights: Literal["f16", "bf16", "int8", "int4"]
    quantise: Literal["int8"]
    calibrate: Path | Sequence[Path] | Mapping[str, Path]
    max_error: float
    numerics: Literal["standard", "exact", "relaxed"]
    optimise: Literal["speed", "size"]
    max_memory: int
    prefix: str
    pipeline: str
    print_after: str | Sequence[str]
    stats: bool
    verify: bool
    plugin_arguments: str | Sequence[str]


def default_targets() -> list[str]:
    """The targets in `MODELC_TARGET`, which apply when the flags name none."""
    return os.environ.get("MODELC_TARGET", "").replace(",", " ").split()


def command_line(flags: Flags) -> list[str]:
    """Values are joined to their flags by `=`, so none is taken for a flag. Sorting gives equal flags one cache key."""
    arguments, flags = [], flags.copy()
    flags["target"] = flags.get("target") or default_targets()
    for keyword, value in sorted(flags.items()):
        if keyword not in Flags.__annotations__:
            raise TypeError(f"{keyword!r} is no flag; the flags are {', '.join(Flags.__annotations__)}")
        flag = "-X" if keyword == "plugin_arguments" else "--" + keyword.replace("_", "-")
        if keyword in ("stats", "verify"):
            arguments += [flag] if value else []
        elif keyword == "bgr" and value is not None:
            arguments += [flag if value else "--rgb"]
        elif value is not None:
            arguments += [f"{flag}={text}" for text in _texts(keyword, value)]
    return arguments


def named_paths(arguments: list[str]) -> list[str]:
    """Each path that the arguments may name. A port's name and a path may both hold `=`."""
    layouts = [each.partition("@")[2] for each in arguments if each.startswith("--data-layout=@")]
    others = [each for each in arguments if each.startswith(("--fix=", "--labels=", "--calibrate="))]
    return layouts + [each[at + 1 :] for each in others for at, mark in enumerate(each) if mark == "="]


def keep_own_ports(flags: Flags) -> None:
    """Refuses the flags that would make a stand-in's ports differ from those of its model."""
    if given := sorted(flags.keys() & {"keep", "fix", "picture"}):
        raise ArgumentError(f"a stand-in has the model's own ports; give {', '.join(given)} to `modelc.compile`")


def _texts(keyword: str, value: Any) -> list[str]:
    if isinstance(value, os.PathLike):
        return [os.fsdecode(value)]
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        return [str(value)]
    if keyword in ("range", "mean", "std"):
        return [",".join(map(str, value))]
    if keyword == "shape":
        named = isinstance(value, Mapping)
        return [f"{name}={_extents(shape)}" for name, shape in value.items()] if named else [_extents(value)]
    if keyword == "dim":
        return [f"{name}={_bounds(bounds)}" for name, bounds in value.items()]
    if isinstance(value, Mapping):
        return [f"{name}={each}" for name, each in value.items()]
    return [str(each) for each in value]


def _extents(shape: Shape) -> str:
    if isinstance(shape, str):
        return shape
    texts = ["?" if extent is None else str(extent) for extent in shape]
    if any("," in text or "=" in text for text in texts):
        raise ArgumentError(f"shape {list(shape)}: a dimension's name cannot hold `,` or `=`")
    return ",".join(texts)


def _bounds(bounds: int | Sequence[int]) -> str:
    return "..".join(map(str, bounds)) if isinstance(bounds, Sequence) else str(bounds)
