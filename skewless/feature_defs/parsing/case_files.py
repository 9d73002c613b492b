"""Reads the files in a project's tests/ folder, and checks their keys."""

from pathlib import Path

from skewless.feature_defs.parsing.config_entry import ConfigEntry
from skewless.feature_defs.parsing.mistakes import ConfigPlace, Mistakes
from skewless.feature_defs.parsing.project_files import read_project
from skewless.feature_defs.parsing.schema import NAME, SHARE, TEXT, MapOf, MappingList, Record
from skewless.feature_defs.parsing.yaml_nodes import YamlReader, is_null

_CASE = Record(
    "a case",
    {
        "description": TEXT,
        "scene": NAME,
        "data": MapOf(NAME, MappingList()),
        "rows": MappingList(),
        "tolerance": SHARE,
    },
    required=("rows",),
)


def read_case_files(folder: Path, mistakes: Mistakes) -> list[ConfigEntry]:
    """Returns one entry for each YAML document in `folder`, which maps the names of cases to their keys."""
    reader, documents = YamlReader(mistakes), []
    has_yaml = any(path.suffix.lower() in (".yaml", ".yml") for path in folder.rglob("*"))
    for file in read_project(folder, mistakes) if has_yaml else ():
        with mistakes.at(ConfigPlace(file.name, 1)):
            for node in reader.documents(file.name, file.text or ""):
                if not is_null(node):
                    documents.append(
                        MapOf(TEXT, _CASE).read(node, ConfigPlace(file.name, node.line), mistakes)
                    )
    return documents
