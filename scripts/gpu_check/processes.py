"""Child processes with time limits, any of which can have the machine to itself for a while."""

import contextlib
import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

Command = Sequence[str | Path]

_running: set["Process"] = set()
_changing = threading.Lock()  # the set
_turn = threading.Lock()
_alone: "Process | None" = None


class Process:
    """The seconds during which another has the machine do not count against its limit.

    On a terminal, a program writes each line at once, so none is lost when it is stopped.
    """

    def __init__(self, command: Command, limit: float = math.inf, terminal: bool = False) -> None:
        self.seconds, self.limit, self.peak_bytes = 0.0, limit, 0
        self.stopped, self.status = False, 0
        reader, writer = os.openpty() if terminal else os.pipe()
        self._output = open(reader, errors="replace")
        with _turn, _changing, open(writer, "w") as output:
            self._child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, stderr=output, process_group=0
            )
            _running.add(self)

    def lines(self) -> Iterator[str]:
        """Its output as it comes. After the last line, the process has ended."""
        with self._output, contextlib.suppress(OSError):  # A terminal ends with an error.
            for line in self._output:
                yield line.rstrip()
        _, status, usage = os.wait4(self._child.pid, 0)
        with _changing:
            _running.remove(self)
        self.status = self._child.returncode = os.waitstatus_to_exitcode(status)
        self.peak_bytes = usage.ru_maxrss * 1024  # of the largest among it and its children

    @property
    def ending(self) -> str:
        return f"stopped after {self.seconds:.0f} s" if self.stopped else f"status {self.status}"

    def resume(self) -> None:
        """Sends the line for which it waits."""
        assert self._child.stdin
        with contextlib.suppress(BrokenPipeError):
            os.write(self._child.stdin.fileno(), b"\n")

    def send(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, number)

    @contextlib.contextmanager
    def alone(self, limit: float) -> Iterator[None]:
        """Suspends all others. A lock would not do, as compilers tune their kernels on the GPU."""
        with _turn:
            self._set_others(signal.SIGSTOP, self)
            own_limit, self.limit = self.limit, self.seconds + limit
            try:
                yield
            finally:
                self.limit = own_limit
                self._set_others(signal.SIGCONT, None)

    def _set_others(self, number: signal.Signals, alone: "Process | None") -> None:
        global _alone
        with _changing:
            _alone = alone
            for other in _running - {self}:
                other.send(number)


def enforce_limits() -> None:
    """Runs for ever, in a thread of its own."""
    while True:
        start = time.monotonic()
        time.sleep(0.1)
        with _changing:
            for process in _running & {_alone} if _alone else _running:
                process.seconds += time.monotonic() - start
                if process.seconds > process.limit:
                    process.stopped = True
                    process.send(signal.SIGKILL)


def stop_all() -> None:
    """No process starts or is seen to end after this."""
    _changing.acquire()
    for process in _running:
        process.send(signal.SIGKILL)
