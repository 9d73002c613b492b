"""Reads YAML files into declarations, against the schema of every key."""

from skewless.feature_defs.parsing.declarations import Declarations, read_declarations
from skewless.feature_defs.parsing.dependency_order import in_dependency_order
from skewless.feature_defs.parsing.durations import format_duration, parse_duration
from skewless.feature_defs.parsing.editor_schema import json_schema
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
from skewless.feature_defs.parsing.scalars import NAME, SHARE, TEXT, number
from skewless.feature_defs.parsing.schema import AGGREGATE_OPTIONS, FILE_SETTINGS, TIME_SETTINGS
from skewless.feature_defs.parsing.tolerances import ANY_CAUSE, CAUSES, Cause, Standards, standards_of
from skewless.feature_defs.parsing.value_kinds import ConfigEntry, MapOf, MappingList, Record
from skewless.feature_defs.parsing.yaml_nodes import MapNode, Node, YamlReader, as_written, is_null

__all__ = [
    "AGGREGATE_OPTIONS",
    "ANY_CAUSE",
    "CAUSES",
    "FILE_SETTINGS",
    "MANIFEST",
    "NAME",
    "SHARE",
    "TEXT",
    "TIME_SETTINGS",
    "VOCABULARY_FILES",
    "AlreadyReported",
    "Cause",
    "ConfigEntry",
    "ConfigPlace",
    "Declarations",
    "Learned",
    "MapNode",
    "MapOf",
    "MappingList",
    "Mistakes",
    "Namespace",
    "Node",
    "Record",
    "Standards",
    "YamlReader",
    "as_written",
    "format_duration",
    "in_dependency_order",
    "is_null",
    "json_schema",
    "manifest_text",
    "number",
    "parse_duration",
    "read_declarations",
    "read_fitted",
    "read_project",
    "standards_of",
    "vocabularies_in",
    "vocabulary_file",
]
