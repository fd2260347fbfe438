"""Reads the tables of a FlatBuffers file, and replaces their lists of integers."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any


def replace_list(content: bytearray, field: int, numbers: Sequence[int]) -> None:
    """References point forwards, so the new list may go at the end."""
    content += bytes(-len(content) % 4)
    struct.pack_into("<I", content, field, len(content) - field)
    content += struct.pack(f"<I{len(numbers)}i", len(numbers), *numbers)


class Table:
    """The FlatBuffers table that the offset at `reference` leads to. Fields go by their numbers in the schema."""

    def __init__(self, content: bytes, reference: int) -> None:
        self.content = content
        self.start = self._follow(reference)
        self.layout = self.start - self._read("i", self.start)

    def field(self, number: int) -> int | None:
        slot = 4 + 2 * number
        offset = self._read("H", self.layout + slot) if slot < self._read("H", self.layout) else 0
        return self.start + offset if offset else None

    def number(self, number: int, code: str) -> int:
        place = self.field(number)
        return 0 if place is None else self._read(code, place)

    def numbers(self, number: int, code: str) -> tuple[Any, ...]:
        first, count = self._vector(number)
        return struct.unpack_from(f"<{count}{code}", self.content, first)

    def text(self, number: int) -> str:
        return bytes(self.data(number)).decode(errors="replace")

    def table(self, number: int) -> Table | None:
        place = self.field(number)
        return None if place is None else Table(self.content, place)

    def data(self, number: int) -> memoryview:
        first, count = self._vector(number)
        return memoryview(self.content)[first : first + count]

    def tables(self, number: int) -> list[Table]:
        first, count = self._vector(number)
        return [Table(self.content, first + 4 * item) for item in range(count)]

    def _vector(self, number: int) -> tuple[int, int]:
        if (place := self.field(number)) is None:
            return 0, 0
        start = self._follow(place)
        return start + 4, self._read("I", start)

    def _follow(self, place: int) -> int:
        return place + self._read("I", place)

    def _read(self, code: str, place: int) -> int:
        return int(struct.unpack_from("<" + code, self.content, place)[0])
