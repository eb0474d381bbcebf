"""What a stage prints, and how each of its units ended."""

import os
import re
import threading
import time
from pathlib import Path

START = time.monotonic()
_printing = threading.Lock()


def write(path: Path, text: str, shown: bool = True) -> None:
    with _printing, path.open("a") as file:
        print(text, file=file)
        if shown:
            os.write(1, f"{text}\n".encode())


class Log:
    def __init__(self, folder: Path, stage: str) -> None:
        self.stage, self.path = stage, folder / f"{stage}.log"
        self.path.write_text("")
        self.outcomes: list[tuple[str, str, str]] = []
        self.finished = threading.Event()

    def say(self, unit: str, line: str) -> None:
        """A mangled name can fill many screens, so the line is cut."""
        write(self.path, f"{time.monotonic() - START:4.0f} s {self.stage}, {unit}: {line[:1000]}")

    def note(self, outcome: str, unit: str, detail: str = "") -> None:
        """The outcome is passed, partial, skipped or FAILED."""
        self.outcomes.append((outcome, unit, detail))
        self.say(unit, f"{outcome} {detail}".rstrip())

    def fail(self, unit: str, ending: str, output: list[str]) -> None:
        errors = (line for line in output if re.search(r"(?i)error\b|differs|invalid|race ", line))
        reason = next(errors, output[-1] if output else "no output").strip()
        self.note("FAILED", unit, f"({ending}) {reason}")

    def failures(self) -> list[str]:
        return [f"{unit} {detail}" for it, unit, detail in self.outcomes if it == "FAILED"]

    def summary(self) -> str:
        parts = [] if self.finished.is_set() else ["NOT FINISHED"]
        for outcome in ("passed", "partial", "skipped", "FAILED"):
            if units := [unit for it, unit, _ in self.outcomes if it == outcome]:
                names = f" ({', '.join(units)})" if len(units) <= 32 else ""
                parts.append(f"{len(units)} {outcome}{names}")
        reasons = "".join(f"\n  {failure[:200]}" for failure in self.failures()[:8])
        return f"{self.stage}: {'; '.join(parts) or 'nothing to do'}{reasons}"
