"""Reads YAML files into declarations, against the schema of every key."""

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
from skewless.feature_defs.parsing.project_files import read_project
from skewless.feature_defs.parsing.yaml_nodes import MapNode, Node, YamlReader, as_written, is_null

__all__ = [
    "MANIFEST",
    "VOCABULARY_FILES",
    "AlreadyReported",
    "ConfigPlace",
    "Declarations",
    "Learned",
    "MapNode",
    "Mistakes",
    "Namespace",
    "Node",
    "YamlReader",
    "as_written",
    "format_duration",
    "in_dependency_order",
    "is_null",
    "manifest_text",
    "parse_duration",
    "read_declarations",
    "read_fitted",
    "read_project",
    "vocabularies_in",
    "vocabulary_file",
]
