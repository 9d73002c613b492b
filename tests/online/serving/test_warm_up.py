import json
import subprocess
import sys

import pytest

# A process of its own, since a kernel is compiled only once in each.
SCRIPT = """
import json, sys
import skewless
from skewless.jobs.project import demo
from skewless.jobs.project.demo.traffic import simulate
from skewless.pipelines.jit import compiler

plan, state, late = skewless.load(demo.__path__[0]), sys.argv[1], []
tables = simulate(50, 0)
with skewless.Online(plan, state) as online:
    online.warm_up()
    online.flush()
    stats = online.stats()
    compile_kernel = compiler.compile_kernel
    compiler.compile_kernel = lambda function: late.append(function.__name__) or compile_kernel(function)
    for name in plan.sources:
        online.ingest(name, tables[name].slice(0, 200))
        online.ingest(name, tables[name].slice(10, 400).to_pylist())
    scene, rows = plan.scene("feed"), tables["requests"].slice(0, 50).to_pydict()
    for row in range(0, 50, 10):
        request = {name: rows[name][row] for name in scene.request}
        served = online.request("feed", request, {name: rows[name][row:] for name in scene.candidate})
        served.dense, served.sparse, served.lists, served.to_arrow()
        online.won(served, [1, 0])
print(json.dumps([late, stats["commits"], stats["records_written"]]))
"""


@pytest.mark.slow
def test_after_a_warm_up_that_writes_nothing_the_demos_traffic_compiles_nothing(state):
    command = [sys.executable, "-c", SCRIPT, state]

    assert json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout) == [[], 0, 0]
