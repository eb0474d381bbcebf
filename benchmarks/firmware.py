"""Counts an exported policy's instructions and flash on a Cortex-M4, under qemu."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

INCLUDE = Path(__file__).resolve().parent.parent / "include"
M4 = "arm-none-eabi-gcc -std=c99 -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16"
LINK = "-nostartfiles --specs=nano.specs --specs=nosys.specs -Wl,--gc-sections start.s -lm"

SOURCES = {
    "export.cpp": """#include <fusegrad/export.hpp>
int main() {
  fg::Rng rng{1};
  auto net = fg::init<fg::Sequential<fg::RunningNorm<11>, fg::Mlp<fg::Tanh, 11, 64, 64, 3>>>(rng);
  for (int i = 0; i < 100; ++i) std::get<0>(net.layers).update(fg::normal<11>(rng));
  fg::export_c("policy.h", "policy", net);
}
""",
    "main.c": """#include "policy.h"
float in[11] = {0.3f, -1, 2, 0.1f, -0.5f, 1, -2, 0.7f, 0.2f, -0.9f, 1.5f}, out[3];
int main(void) {
  if (CALLS) policy(in, out);
  return 0;
}
""",
    # In place of a board's start-up code: call main, and then Linux's exit.
    "start.s": ".thumb\n.global _start\n.thumb_func\n_start: bl main\nmovs r7, #1\nsvc 0\n",
}


def run(command: str) -> str:
    return subprocess.check_output(command.split(), text=True)


def measured(level: str, calls: int) -> tuple[int, int]:
    run(f"{M4} {level} -DCALLS={calls} main.c {LINK} -o policy.elf")
    one_by_one = "-singlestep" if "-singlestep" in run("qemu-arm -h") else "-one-insn-per-tb"
    run(f"qemu-arm {one_by_one} -d exec,nochain -D trace policy.elf")
    flash = int(run("arm-none-eabi-size policy.elf").splitlines()[1].split()[0])
    return Path("trace").read_text().count("\n"), flash


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, text in SOURCES.items():
            Path(name).write_text(text)
        run(f"g++ -std=c++20 -I{INCLUDE} export.cpp -o export")
        run("./export")
        for level in ("-O2", "-Os"):
            count, flash = (
                a - b for a, b in zip(measured(level, 1), measured(level, 0), strict=True)
            )
            record = {"workload": "firmware", "level": level, "instructions": count, "flash": flash}
            print(json.dumps(record))
