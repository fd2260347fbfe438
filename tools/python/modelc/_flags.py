"""The compiler's flags as keyword arguments, and their translation to its command line."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from .errors import ArgumentError

Shape = Sequence[int | str | None]
"""An input's extents. A name or `None` leaves one open."""


class Flags(TypedDict, total=False):
    """Each is the command's flag of the same name; `plugin_arguments` is `-X`."""

    target: str | Sequence[str]
    os: Literal["linux", "windows", "macos", "ios", "ios-simulator", "android", "web"]
    soname: str
    data_layout: str | Sequence[str]
    shape: Shape | Mapping[str, Shape]
    dim: Mapping[str, int | tuple[int, int]]
    carry: str | Sequence[str] | Mapping[str, str]
    numerics: Literal["standard", "exact", "relaxed"]
    optimise: Literal["speed", "size"]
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
        elif value is not None:
            arguments += [f"{flag}={text}" for text in _texts(keyword, value)]
    return arguments


def _texts(keyword: str, value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    if keyword == "shape":
        named = isinstance(value, Mapping)
        return [f"{name}={_extents(shape)}" for name, shape in value.items()] if named else [_extents(value)]
    if keyword == "dim":
        return [f"{name}={_bounds(bounds)}" for name, bounds in value.items()]
    if keyword == "carry" and isinstance(value, Mapping):
        return [f"{output}={name}" for output, name in value.items()]
    return list(value)


def _extents(shape: Shape) -> str:
    if isinstance(shape, str):
        return shape
    texts = ["?" if extent is None else str(extent) for extent in shape]
    if any("," in text or "=" in text for text in texts):
        raise ArgumentError(f"shape {list(shape)}: a dimension's name cannot hold `,` or `=`")
    return ",".join(texts)


def _bounds(bounds: int | Sequence[int]) -> str:
    return "..".join(map(str, bounds)) if isinstance(bounds, Sequence) else str(bounds)
