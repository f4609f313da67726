"""Which column of a table has which role."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import NamedTuple

from s3_jax.data.sources.sheet import Sheet
from s3_jax.data.sources.walk import has_image_suffix, is_legacy_run
from s3_jax.errors import UserError

# For each role, the usual headers, then the fallbacks for a table that has none of those.
_HEADERS = {
    "path": (
        "path filepath filename fname file image imagepath imagefile imagefilename imagename "
        "img imgpath imgname picture photo relativepath fullpath",
        "imageid imgid id name",
        "idcode isicid imageurl url imageindex fileid photoid uuid",
    ),
    "label": (
        "label labelname class classname category categoryname target",
        "labelid classid classindex categoryid species breed diagnosis tag y",
        "dx choice annotation finelabel groundtruth gt disease finding findinglabel emotion level",
    ),
    "split": ("split", "set subset partition dataset phase stage usage"),
    "group": ("group groupid", "lesionid"),
    "reviewed": ("reviewed isreviewed",),
}

type Columns = Sequence[Sequence[str]]


class TableOptions(NamedTuple):
    """The `data` fields of these names."""

    path_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    image_root: str | None = None
    label_pattern: str | None = None

    def score_header(self, header: list[str]) -> int:
        """How many of the path, label and split columns `header` has."""
        requested = zip(("path", "label", "split"), self, strict=False)
        return sum(bool(match_columns(header, role, name)) for role, name in requested)


def match_columns(header: list[str], role: str, requested: str | None = None) -> list[int]:
    """The indices of the columns named `requested`, or else with a usual header for `role`."""
    if requested and requested in header:
        return [column for column, name in enumerate(header) if name == requested]
    normalized = list(map(normalize_header, header))
    tiers = [[normalize_header(requested)]] if requested else map(str.split, _HEADERS[role])
    for names in tiers:
        accepted = {name + plural for name in names for plural in ("", "s", "es")}
        if matches := [column for column, name in enumerate(normalized) if name in accepted]:
            return matches
    return []


def select_column(sheet: Sheet, role: str, matches: list[int], requested: str | None) -> int:
    """Raises unless there is exactly one of `matches`."""
    if len(matches) == 1:
        return matches[0]
    if matches:
        names = " or ".join(repr(sheet.header[column]) for column in matches)
        reason = f"{names} could be the {role} column"
    elif requested:
        reason = f"there is no column {requested!r}"
    else:
        reason = f"no {role} column is recognised"
    raise UserError(f"{sheet.locate(sheet.header_line)}: {reason}. {format_advice(sheet)}")


def find_path_column(sheet: Sheet, requested: str | None) -> int:
    """By its header. If that is missing or ambiguous, by the image suffixes in its cells."""
    if sheet.embedded_column is not None and not requested:
        return sheet.embedded_column
    matches = match_columns(sheet.header, "path", requested)
    if not requested:
        head = sheet.read_head()
        with_suffixes = [
            column for column, cells in enumerate(head) if any(map(has_image_suffix, cells))
        ]
        is_id = all(normalize_header(sheet.header[column]).endswith("id") for column in matches)
        if confirmed := [column for column in matches if column in with_suffixes]:
            matches = confirmed
        elif with_suffixes and is_id:
            matches = with_suffixes
        elif not sheet.has_header:
            matches = [next((column for column, cells in enumerate(head) if any(cells)), 0)]
        elif len(matches) > 1:  # such as image_id beside id
            matches = [c for c in matches if normalize_header(sheet.header[c]) != "id"] or matches
        elif not matches and normalize_header(sheet.header[0]).endswith("id"):
            matches = [0]
    return select_column(sheet, "path", matches, requested)


def find_optional_column(
    sheet: Sheet, role: str, requested: str | None, used_columns: Collection[int]
) -> int | None:
    matches = match_columns(sheet.header, role, requested)
    if requested:
        return select_column(sheet, role, matches, requested)
    matches = [column for column in matches if column not in used_columns]
    if is_legacy_run():
        matches = [c for c in matches if "lesion" not in normalize_header(sheet.header[c])]
    if len(matches) > 1:
        raise UserError(f"{sheet.file} has more than one {role} column. Rename all but one.")
    return matches[0] if matches else None


def format_advice(sheet: Sheet) -> str:
    names = [repr(name) for name in sheet.header if name]
    return (
        f"The columns are {', '.join(names[:40])}{', ...' * (len(names) > 40)}. Choose among them "
        "with --config.data.path_column, --config.data.label_column and --config.data.split_column."
    )


def normalize_header(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def normalize_number(cell: str) -> str:
    """The integer 3 may be saved as 3.0, in much of Europe as 3,0, and by NumPy as 3.0e+00."""
    if re.fullmatch(r"-?\d{1,99}(\.0+|,00?|(\.\d+)?[eE]\+\d\d?)", cell):
        number = Decimal(cell.replace(",", "."))
        if number == int(number):
            return str(int(number))
    return cell
