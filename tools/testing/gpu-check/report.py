"""Keeps the results, writes them as they come, and sums them up."""

import json
import re
import time
from collections import defaultdict
from pathlib import Path
from threading import RLock
from typing import Any

from workers import Job, Outcome

MOST_CHARACTERS = 9500


class Report:
    def __init__(self, folder: Path, heading: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.heading, self.lock = folder, heading, RLock()
        self.start = self.saved = time.monotonic()
        self.rows: list[dict[str, Any]] = []
        self.table: list[str] = []
        """The lines of the speed stage's table."""
        self.notes: list[str] = []
        """The lines that follow it."""
        self.save()

    def record(self, job: Job, outcome: Outcome) -> None:
        with self.lock:
            row = dict(stage=job.stage, name=job.name, failure=outcome.failure, value=outcome.value)
            self.rows.append(row | dict(seconds=round(outcome.seconds, 2), at=round(time.monotonic() - self.start, 1)))
            if time.monotonic() - self.saved > 1:
                self.save()

    def fail(self, stage: str, name: str, message: str) -> None:
        self.record(Job(stage, name, ""), Outcome(failure=message))

    def write(self, name: str, text: str) -> None:
        (self.folder / "part").write_text(text)
        (self.folder / "part").replace(self.folder / name)

    def save(self) -> None:
        with self.lock:
            self.write("results.json", "[\n" + ",\n".join(json.dumps(row, default=str) for row in self.rows) + "\n]\n")
            failures = [f"FAILED {row['stage']} {row['name']}: {row['failure']}" for row in self.failures()]
            self.write("results.txt", "\n".join([*failures, *self.totals(), ""]))
            self.saved = time.monotonic()

    def failures(self) -> list[dict[str, Any]]:
        return [row for row in self.rows if row["failure"] is not None]

    def totals(self) -> list[str]:
        lines = [self.heading]
        for stage in sorted({row["stage"] for row in self.rows}):
            rows = [row for row in self.rows if row["stage"] == stage]
            passed = sum(row["failure"] is None for row in rows)
            lines.append(f"{stage}: {passed} of {len(rows)} pass, done at {rows[-1]['at']:.0f} s")
        return lines + self.table + self.notes

    def summary(self) -> str:
        """Failures that differ only in their numbers share a line, and messages shrink until all fits."""
        with self.lock:
            alike = defaultdict(list)
            for row in self.failures():
                alike[row["stage"], re.sub(r"\[[^]]*\]|[-+.e]*\d[-+.e\d]*", "", row["failure"])[:200]].append(row)
            totals = "\n".join(self.totals())[:MOST_CHARACTERS]

        def line(rows: list[dict[str, Any]], length: int) -> str:
            others = ", ".join(row["name"] for row in rows[1:])
            message = " ".join(rows[0]["failure"].split())[:length]
            more = f"\n  and {len(rows) - 1} alike: {others[:length]}" if others else ""
            return f"FAILED {rows[0]['stage']} {rows[0]['name']}: {message}{more}\n"

        room = MOST_CHARACTERS - len(totals)
        for length in (1200, 600, 300, 150):
            text = "".join(line(rows, length) for rows in alike.values())
            if len(text) <= room:
                return text + totals
        return f"{text[:room]}\nresults.txt has the other failures.\n{totals}"
