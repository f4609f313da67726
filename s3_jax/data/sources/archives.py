"""The files in a zip or tar archive. Nothing is extracted to disk."""

import io
import lzma
import os
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from functools import partial

from s3_jax.data.sources.sheet import Members
from s3_jax.data.sources.size_limits import MemoryBudget, validate_unpacked_size
from s3_jax.errors import UserError

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_MAX_PATH_DEPTH = 100
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
# RuntimeError includes an unsupported compression method.
_CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, RuntimeError, ValueError, OverflowError),
)


def open_archive(file: str, content: bytes | None, budget: MemoryBudget) -> Members:
    """`content` is that of `file` if it is itself in an archive, and None if it is on disk."""
    packed_size = os.path.getsize(file) if content is None else len(content)
    try:
        if file.lower().endswith(".zip"):
            members = _open_zip(file, content, packed_size)
        else:
            members = _open_tar(file, content, packed_size, budget)
    except UserError:
        raise
    except _CORRUPTION_ERRORS as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise UserError(f"{file} cannot be read as an archive: {reason}.") from error
    if any(name.count("/") > _MAX_PATH_DEPTH for name in members):
        raise UserError(f"{file} has directories nested more than {_MAX_PATH_DEPTH} deep.")
    return members


def _open_zip(file: str, content: bytes | None, packed_size: int) -> Members:
    archive = zipfile.ZipFile(file if content is None else io.BytesIO(content))
    entries = [entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\"))]
    validate_unpacked_size(file, sum(entry.file_size for entry in entries), packed_size)
    if any(entry.flag_bits & _ENCRYPTED_FLAG for entry in entries):
        raise UserError(f"{file} is encrypted. Extract it, and pass the directory.")
    return {_get_zip_name(entry): partial(_read_zip_entry, archive, entry) for entry in entries}


def _get_zip_name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    # macOS and Info-ZIP store a name's bytes without the flag, and `zipfile` then assumes CP437.
    if not entry.flag_bits & _UTF8_FLAG and name == entry.orig_filename:
        name = os.fsdecode(name.encode("cp437"))
    return _normalize_name(name.replace("\\", "/"))


def _read_zip_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    try:
        with archive.open(entry) as stream:
            return stream.read(entry.file_size)  # bounded, in case the declared size is false
    except _CORRUPTION_ERRORS as error:
        raise OSError(0, f"corrupt in the archive: {error}") from error


def _open_tar(file: str, content: bytes | None, packed_size: int, budget: MemoryBudget) -> Members:
    members: dict[str, Callable[[], bytes]] = {}
    links, unpacked_size = {}, 0
    with (
        open(file, "rb") if content is None else io.BytesIO(content) as stream,
        tarfile.open(fileobj=stream) as archive,
    ):
        # A compressed stream has no random access, so its files are kept in memory.
        is_seekable = content is None and archive.fileobj is stream
        for entry in archive:
            name = _normalize_name(entry.name)
            unpacked_size += tarfile.BLOCKSIZE + entry.size
            validate_unpacked_size(file, unpacked_size, packed_size)
            if entry.islnk() or entry.issym():
                base = posixpath.dirname(name) if entry.issym() else ""
                links[name] = _normalize_name(posixpath.join(base, entry.linkname))
            elif entry.isfile() and is_seekable and not entry.issparse():
                members[name] = partial(_read_range, file, entry.offset_data, entry.size)
            elif entry.isfile() and (member := archive.extractfile(entry)):
                budget.reserve(file, entry.size)
                members[name] = partial(bytes, member.read())
    return members | {
        name: members.get(target, _raise_broken_link) for name, target in links.items()
    }


def _read_range(file: str, offset: int, size: int) -> bytes:
    with open(file, "rb") as stream:
        stream.seek(offset)
        return stream.read(size)


def _raise_broken_link() -> bytes:
    raise OSError(0, "a link to no file in the archive")


def _normalize_name(name: str) -> str:
    """A relative path without `.` or `..` components."""
    return posixpath.normpath(f"/{name}").lstrip("/")
