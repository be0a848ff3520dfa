"""Timing whole commands."""

import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Timing:
    """`stages` are seconds by the first word of each progress line. `peak_gb` is of all the command's processes."""

    output: str
    seconds: float
    peak_gb: float
    stages: dict[str, float]

    def __str__(self) -> str:
        stages = ", ".join(f"{name} {seconds:.1f}" for name, seconds in self.stages.items() if seconds >= 0.1)
        return f"{self.seconds:.1f} s ({stages}), {self.peak_gb:.2f} GB"


def timed(*arguments: object, module: str = "octron_engine.cli") -> Timing:
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        lines, peak = [("Start", time.perf_counter())], 0
        command = [sys.executable, "-m", module, *map(str, arguments)]
        process = psutil.Popen(command, stdout=output, stderr=subprocess.PIPE, encoding="utf-8")
        reader = threading.Thread(target=lambda: [lines.append((line, time.perf_counter())) for line in process.stderr])
        reader.start()
        while reader.join(0.2) or reader.is_alive():
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        if process.wait():
            sys.exit(f"Failed: {' '.join(command[2:])}\n{lines[-1][0]}")
        ends, stages = [moment for _, moment in lines[1:]] + [time.perf_counter()], Counter[str]()
        for (line, start), end in zip(lines, ends, strict=True):
            stages[line.split(" ")[0].strip()] += end - start  # type: ignore[assignment]
        output.seek(0)
        return Timing(output.read(), ends[-1] - lines[0][1], peak / 1e9, dict(stages))
