"""Build folders whose targets are built one by one, side by side, and fail alone."""

import os
import re
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from log import Log
from processes import Process

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["FUSEGRAD_BUILD_DIR"])
MOST_KB = 8_000_000  # of a compiler's address space
PROGRESS = re.compile(r"(Building|Consolidate|Linking) |g?make.*: ")

# Its queue is the order of worth. A job may wait only for those that were queued before it.
cores = ThreadPoolExecutor(int(os.environ["CMAKE_BUILD_PARALLEL_LEVEL"]))


def build_command(target: str, library: str, has_make: bool) -> str:
    """It touches only the target's own files. Two ninjas at once would spoil their log."""
    if has_make:  # A `fast` target alone would not see that a header has changed.
        scan = f"find * -name {target}.dir | xargs -I@ make -f @/build.make @/depend"
        return f'cd "$0" && {scan} && cmake --build "$0" --parallel 1 --target {target}/fast'
    others = f"ninja -t commands {library}" if library else "echo"
    return f'cd "$0" && ninja -t commands {target} | grep -vxFf <({others}) | bash -e'


class Folder:
    def __init__(self, name: str, log: Log, parts: str, *options: str, shim: bool) -> None:
        """If CMake fails, it has no targets."""
        self.path = BUILD / name
        self.targets: set[str] = set()
        self._builds: dict[str, Future[bool]] = {}
        self._has_make = shutil.which("make") is not None
        generator = "Unix Makefiles" if self._has_make else "Ninja"
        function = "configure" if shim else "configure_for_gpu"
        configure = f'source "$0" && {function} "$@"'
        process = Process(
            ["bash", "-c", configure, f"{ROOT}/scripts/common.sh", name, parts]
            + ["-G", generator, f"-DFUSEGRAD_BACKEND={'shim' if shim else 'cuda'}"]
            + ["-DFUSEGRAD_XSIMD=OFF", "-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON", *options]
        )
        if self._follow(process, log, "configuring"):
            commands = (self.path / "compile_commands.json").read_text()
            self.targets = set(re.findall(r"CMakeFiles/([\w-]+)\.dir", commands))

    def build(self, target: str, log: Log, library: str = "") -> Future[bool]:
        """Queues the target once, after the library that it links, if the folder has that."""
        if target not in self._builds:
            linked = self.build(library, log) if library in self.targets else None
            command = build_command(target, library if linked else "", self._has_make)
            self._builds[target] = cores.submit(self._build, target, command, log, linked)
        return self._builds[target]

    def _build(self, target: str, command: str, log: Log, linked: Future[bool] | None) -> bool:
        if not self.targets or (linked and not linked.result()):
            return False
        script = f"set -o pipefail; ulimit -v {MOST_KB}; {command}"
        process = Process(["bash", "-c", script, self.path])
        built = self._follow(process, log, f"building {target}")
        log.say(f"building {target}", f"{process.seconds:.0f} s, {process.peak_bytes / 1e9:.1f} GB")
        return built

    @staticmethod
    def _follow(process: Process, log: Log, unit: str) -> bool:
        output = []
        for line in process.lines():
            if line and not PROGRESS.match(re.sub(r"^\[ *\d+%\] ", "", line)):
                output.append(line)
                if len(output) <= 60:
                    log.say(unit, line)
        if process.status != 0:
            log.fail(unit, process.ending, output)
        return process.status == 0
