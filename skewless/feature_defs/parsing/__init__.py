"""Reads a project's YAML files into declarations, which are checked for form but not yet for meaning.

1. `project_files` finds the files, and `yaml_nodes` parses them into nodes that know their line.
2. `schema` checks every key, and turns the nodes into a `config_entry`.
3. `declarations` merges the entries of all files.

`case_files` and `fitted_files` read the tests/ and fitted/ folders. The compiler also uses `mistakes`, which
collects errors, `dependency_order` and `durations`.
"""

from skewless.feature_defs.parsing.case_files import read_case_files
from skewless.feature_defs.parsing.config_entry import ConfigEntry
from skewless.feature_defs.parsing.declarations import Declarations, read_declarations
from skewless.feature_defs.parsing.dependency_order import in_dependency_order
from skewless.feature_defs.parsing.durations import format_duration, parse_duration
from skewless.feature_defs.parsing.fitted_files import (
    MANIFEST,
    VOCABULARY_FILES,
    Learned,
    manifest_text,
    read_fitted,
    vocabularies_in,
    vocabulary_file,
)
from skewless.feature_defs.parsing.mistakes import AlreadyReported, ConfigPlace, Mistakes, Namespace
from skewless.feature_defs.parsing.project_files import ProjectFile, read_project
from skewless.feature_defs.parsing.yaml_nodes import MapNode, Node, as_written

__all__ = [
    "MANIFEST",
    "VOCABULARY_FILES",
    "AlreadyReported",
    "ConfigEntry",
    "ConfigPlace",
    "Declarations",
    "Learned",
    "MapNode",
    "Mistakes",
    "Namespace",
    "Node",
    "ProjectFile",
    "as_written",
    "format_duration",
    "in_dependency_order",
    "manifest_text",
    "parse_duration",
    "read_case_files",
    "read_declarations",
    "read_fitted",
    "read_project",
    "vocabularies_in",
    "vocabulary_file",
]
