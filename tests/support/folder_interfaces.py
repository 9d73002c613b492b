"""An import-linter contract: a folder whose `__init__.py` has an `__all__` is used only through that file."""

import ast
from functools import cache
from pathlib import Path

from importlinter import Contract, ContractCheck, output

# It imports each public name only when that is first used, and so from the very module that defines it.
_FACADE = "skewless"


@cache
def _exports(folder: str) -> list[str] | None:
    source = Path(*folder.split("."), "__init__.py").read_text("utf-8")
    for node in ast.parse(source).body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and ast.unparse(node).startswith("__all__"):
            return ast.literal_eval(node.value)
    return None


class FolderInterfaces(Contract):
    def check(self, graph, verbose):
        breaches = []
        for module in sorted(graph.modules - {_FACADE}):
            folder, _, name = module.rpartition(".")
            exports = None if folder == _FACADE or graph.find_children(module) else _exports(folder)
            if exports is not None and name not in exports:
                importers = graph.find_modules_that_directly_import(module) - {_FACADE, folder}
                breaches += [(one, module) for one in sorted(importers) if not one.startswith(f"{folder}.")]
        return ContractCheck(kept=not breaches, metadata={"breaches": breaches})

    def render_broken_contract(self, check):
        for importer, module in check.metadata["breaches"]:
            output.print_error(
                f"{importer} imports {module}; import from {module.rpartition('.')[0]} instead"
            )
