"""Works out which dotted paths of a raw row, such as `ctx.page`, a source reads."""

from collections.abc import Collection

from skewless.pipelines.specs import Source, names_in

INDEX = "index"
"""The name by which an exploded row knows its position in the list."""


def is_computed_list(leaf: Source, name: str) -> bool:
    """Whether the column's expression makes a list for `explode`, and does not work on its elements."""
    column = leaf.columns.get(name)
    return name in leaf.explode and bool(column and column.expr and column.expr.type.kind == "list")


def exploded_paths(leaf: Source) -> list[str]:
    """Returns the paths of the lists in `explode`, which may name a list by a column that is read from it."""
    paths = [(leaf.columns[name].path if name in leaf.columns else None) or name for name in leaf.explode]
    return [name if within(path, [name]) else path for name, path in zip(leaf.explode, paths, strict=True)]


def within(path: str, parents: Collection[str]) -> str | None:
    """Returns the longest of `parents` that is the path or leads to it."""
    leading = (parent for parent in parents if path == parent or path.startswith(f"{parent}."))
    return max(leading, key=len, default=None)


def raw_paths(leaf: Source, name: str) -> list[str]:
    """Returns the paths that a column's or a field's value comes from."""
    column = leaf.columns.get(name)
    if column is None:
        return [leaf.fields[name].path if name in leaf.fields else name]
    if column.expr is None:
        return [column.path or name]
    paths = [path for used in names_in(column.expr) for path in raw_paths(leaf, used)]
    return [name, *paths] if is_computed_list(leaf, name) else paths


def paths_read(leaf: Source) -> list[str]:
    """Returns every path that the source looks for in a raw row, so that a reader can skip the rest."""
    times = [spec.column for spec in (leaf.time, leaf.arrival) if spec]
    names = [*times, *leaf.columns, *names_in(leaf.where, leaf.deleted)]
    paths = [path for name in names for path in raw_paths(leaf, name)]
    lists = [parent for parent in exploded_paths(leaf) if not any(within(path, [parent]) for path in paths)]
    return [path for path in dict.fromkeys(paths + lists) if not (leaf.explode and path == INDEX)]


def roots_of(path: str) -> list[str]:
    """Returns the names that a path's column may have, longest first, since a name can hold dots too."""
    parts = path.split(".")
    return [".".join(parts[:count]) for count in range(len(parts), 0, -1)]
