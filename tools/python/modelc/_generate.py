"""`modelc generate` as an iterator. The command has a process of its own, and writes each piece as a JSON line."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from . import _compiler, _temporary
from ._flags import Flags, command_line
from .errors import MachineError

if TYPE_CHECKING:
    from typing_extensions import Unpack

Prompt = str | Sequence[Mapping[str, Any]]


class Generation(Iterator[str]):
    """The pieces of a model's text, as it makes them. Once they end, the other attributes are set too."""

    text: str = ""
    """The pieces so far."""
    prompt_tokens: list[int]
    tokens: list[int]
    ending: Literal["stop", "length"]
    prompt_tokens_per_second: float
    tokens_per_second: float | None

    def __init__(self, lines: Generator[Any, None, None]) -> None:
        self._lines = lines

    def __next__(self) -> str:
        while not isinstance(line := next(self._lines), str):
            vars(self).update(line)
        self.text += line
        return line

    def close(self) -> None:
        """Stops the model. Dropping the iterator does so too."""
        self._lines.close()


def generate(
    model: str | os.PathLike[str],
    prompt: Prompt,
    *,
    system: str | None = None,
    raw: bool = False,
    max_tokens: int | None = None,
    stop: str | Sequence[str] = (),
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
    **flags: Unpack[Flags],
) -> Generation:
    """Streams a language model's answer to a text, or to a list of messages with a `role` and a `content`.

    The keywords are the flags of `modelc generate`.
    """
    values = {"system": system, "max-tokens": max_tokens, "temperature": temperature, "top-k": top_k, "top-p": top_p}
    values |= {"seed": seed, "threads": threads}
    arguments = [f"--{flag}={value}" for flag, value in values.items() if value is not None]
    arguments += [f"--stop={text}" for text in ([stop] if isinstance(stop, str) else stop)]
    arguments += ["--raw"] if raw else []
    arguments += command_line(flags) if flags or Path(model).suffix != ".so" else []
    return Generation(_lines(Path(model).absolute(), prompt, arguments))


def _lines(model: Path, prompt: Prompt, arguments: list[str]) -> Generator[Any, None, None]:
    with _temporary.folder() as folder, (folder / "errors").open("w+b") as errors:
        flag, text = ("--prompt-file", prompt) if isinstance(prompt, str) else ("--messages", json.dumps(list(prompt)))
        (folder / "prompt").write_bytes(text.encode())
        command = [str(_compiler.BINARY), "generate", str(model), f"{flag}={folder / 'prompt'}", "--json-lines"]
        try:
            process = subprocess.Popen(
                [*command, *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
            )
        except OSError as error:
            raise MachineError(f"cannot run the compiler: {error}") from None
        with process:
            try:
                yield from map(json.loads, process.stdout or ())
                process.wait()
            finally:
                process.terminate()
        errors.seek(0)
        _compiler.check(process.returncode, errors.read())
