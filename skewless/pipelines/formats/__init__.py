"""The formats of a state folder, as bytes and streams. `online` writes them and `offline` reads them.

`state_folder` names the files. `archive` is the format of the commit log, and `stage_logs` that of what
serving records. Both are built from the pieces in `encoding`.
"""

__all__: list[str] = []
