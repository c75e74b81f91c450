"""The files that users bring and get: one reader and one writer for every command."""

from simr.files.fields import FieldFile, Grid, Source, filled, open_fields, paths_of, read_positions
from simr.files.layout import Layout
from simr.files.writing import Output, check_output, writing

__all__ = [
    "FieldFile",
    "Grid",
    "Layout",
    "Output",
    "Source",
    "check_output",
    "filled",
    "open_fields",
    "paths_of",
    "read_positions",
    "writing",
]
