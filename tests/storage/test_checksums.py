import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from s3_jax.storage.checksums import append_checksum, compute_checksum, strip_checksum

CRC32_CHECK_VALUE = 0xCBF43926  # of b"123456789", from the CRC-32/ISO-HDLC specification


def compute_bitwise_crc32(content):
    register = 0xFFFFFFFF
    for byte in content:
        register ^= byte
        for _ in range(8):
            register = (register >> 1) ^ (0xEDB88320 if register & 1 else 0)
    return register ^ 0xFFFFFFFF


@given(st.lists(st.binary()))
def test_checksum_is_the_crc32_of_the_concatenated_chunks(chunks):
    assert compute_checksum(iter(chunks)) == compute_bitwise_crc32(b"".join(chunks))


def test_checksum_accepts_any_buffer():
    chunks = [memoryview(b"123"), bytearray(b"456"), np.frombuffer(b"789", np.uint8)]
    assert compute_checksum(chunks) == CRC32_CHECK_VALUE


def test_entry_is_the_value_and_the_big_endian_checksum_of_key_and_value():
    assert append_checksum(b"1234", b"56789") == b"56789\xcb\xf4\x39\x26"


@pytest.mark.parametrize("value", [b"", b"\0", b"value", bytes(range(256))], ids=len)
def test_strip_checksum_inverts_append_checksum(value):
    assert strip_checksum(b"key", append_checksum(b"key", value)) == value


def test_every_single_bit_flip_is_detected():
    entry = append_checksum(b"key", b"value")
    for bit_index in range(8 * len(entry)):
        corrupt_entry = bytearray(entry)
        corrupt_entry[bit_index // 8] ^= 1 << (bit_index % 8)
        assert strip_checksum(b"key", bytes(corrupt_entry)) is None


def test_every_truncation_is_detected():
    entry = append_checksum(b"key", b"value")
    for length in range(len(entry)):
        assert strip_checksum(b"key", entry[:length]) is None


def test_entry_of_another_key_is_rejected():
    assert strip_checksum(b"other key", append_checksum(b"key", b"value")) is None
