"""One module for each table format. Each imports its library only when it reads a file."""

from typing import BinaryIO

from s3_jax.data.sources.formats.arrow import parse_arrow
from s3_jax.data.sources.formats.delimited import parse_delimited
from s3_jax.data.sources.formats.json_records import parse_json
from s3_jax.data.sources.formats.text import read_text
from s3_jax.data.sources.formats.workbook import parse_workbook
from s3_jax.data.sources.sheet import HeaderScorer, Sheet
from s3_jax.data.sources.size_limits import MemoryBudget
from s3_jax.errors import UserError

ARROW_SUFFIXES = (".parquet", ".arrow")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *_JSON_SUFFIXES, *_WORKBOOK_SUFFIXES, *ARROW_SUFFIXES)


def parse_sheet(
    file: str, stream: BinaryIO, score_header: HeaderScorer, budget: MemoryBudget
) -> Sheet:
    """The suffix of `file` selects the format. An unknown suffix means delimited text."""
    name = file.lower()
    if name.endswith((".gz", ".7z", ".rar")):
        raise UserError(f"{file} is an archive other than zip or tar. Extract it first.")
    if name.endswith((".xls", ".ods", ".numbers")):
        raise UserError(f"{file} is in an unsupported format. Save it as xlsx or as CSV UTF-8.")
    if name.endswith(ARROW_SUFFIXES):
        return parse_arrow(file, stream, budget)
    if name.endswith(_WORKBOOK_SUFFIXES):
        return parse_workbook(file, stream, score_header)
    parse_text = parse_json if name.endswith(_JSON_SUFFIXES) else parse_delimited
    return parse_text(file, read_text(file, stream), score_header)
