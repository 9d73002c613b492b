"""Running a page's shell block as a reader would, with this environment's programs."""

import os
import subprocess
import sys
from pathlib import Path


def run_script(script: str, folder: Path, **variables: str) -> None:
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        env={**os.environ, "PATH": search_path, **variables},
        stdin=subprocess.DEVNULL,
        check=True,
        timeout=900,
    )
