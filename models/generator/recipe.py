"""A graph as text: a line for each operator, with the choices that it made, as in `v2 = transpose x=v1 order=1,0`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Line:
    label: str
    operator: str
    choices: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return " ".join([self.label, "=", self.operator, *(f"{key}={value}" for key, value in self.choices.items())])


Recipe = list[Line]
"""The first line holds the settings."""


def show(recipe: Recipe) -> str:
    return "".join(f"{line}\n" for line in recipe)


def parse(text: str) -> Recipe:
    rows = [words for line in text.splitlines() if (words := line.partition("#")[0].split())]
    return [Line(label, operator, dict(word.split("=") for word in words)) for label, _, operator, *words in rows]
