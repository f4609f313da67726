"""The settings that, with a file's content, determine its pixels. A workdir stores them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from s3_jax.errors import UserError

type IntensityRange = tuple[float, float]  # the values that become 0 and 255

_RECORD_KEY = "decoding"
_LEGACY_VERSION, _CURRENT_VERSION = 1, 2


class DecodingSettings(NamedTuple):
    """A stored run compares pixel hashes, so any change to the pixels needs a new `version`."""

    version: int = _CURRENT_VERSION
    # For files of more than 8 bits per sample. None if the training split has no such file.
    integer_range: IntensityRange | None = None
    float_range: IntensityRange | None = None

    @property
    def is_legacy(self) -> bool:
        """Release 0.1.0: seven formats, and no ICC profiles, ranges or truncated JPEGs."""
        return self.version == _LEGACY_VERSION

    @classmethod
    def from_record_data(cls, data: Mapping[str, Any]) -> Self:
        """`data` is `Record.data`. Without an entry there, the settings are the legacy ones."""
        stored = data.get(_RECORD_KEY, {"version": _LEGACY_VERSION})
        if stored["version"] > _CURRENT_VERSION:
            raise UserError(
                f"This run has decoding version {stored['version']}. Upgrade s3-jax to open it."
            )
        return cls(**{name: _convert_list(value, tuple) for name, value in stored.items()})

    def to_record_data(self) -> dict[str, Any]:
        """The entries for `Record.data`, as they are read back from JSON."""
        if self.is_legacy:
            return {}
        items = self._asdict().items()
        return {_RECORD_KEY: {name: _convert_list(value, list) for name, value in items}}


DEFAULT_DECODING, LEGACY_DECODING = DecodingSettings(), DecodingSettings(_LEGACY_VERSION)


def _convert_list(value: Any, sequence_type: type) -> Any:
    return sequence_type(value) if isinstance(value, list | tuple) else value
