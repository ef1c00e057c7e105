"""What a whole command costs, on Linux or macOS."""

import json
import os
import subprocess
import sys
import time
from typing import NamedTuple

LABELFIELD = (sys.executable, "-m", "labelfield")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def cost_of(*command: object, **environment: object) -> Cost:
    """Run a command. If it fails, the benchmark ends with its complaint."""
    # A child's peak memory starts from its parent's, so this small program stands between.
    line = [sys.executable, "-I", __file__, *map(str, command)]
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(line, capture_output=True, text=True, env=variables)
    if done.returncode:
        raise SystemExit(f"{' '.join(line[3:8])} failed:\n{done.stderr}")
    return Cost(*json.loads(done.stdout))


if __name__ == "__main__":
    import resource

    start = time.perf_counter()
    code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print([time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6])
    sys.exit(code)
