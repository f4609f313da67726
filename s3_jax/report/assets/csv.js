// CSV cells as byte strings, with one character per byte, because a file name need not be UTF-8.

const CELL_PATTERN = String.raw`(?:"[^"]*(?:""[^"]*)*"|[^",\r\n]*)`;
const MAX_ARGUMENT_COUNT = 8192;
const utf8Decoder = new TextDecoder("utf-8", { ignoreBOM: true });

const unquoteCell = (cell) => (cell[0] === '"' ? cell.slice(1, -1).replaceAll('""', '"') : cell);
const quoteCell = (cell) => (/[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);

function encodeByteString(text) {
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

function decodeByteString(bytes) {
  // The native decoder is several times as fast, but is the identity only on ASCII.
  let text = utf8Decoder.decode(bytes);
  if (text.length === bytes.length && !text.includes("\ufffd")) return text;
  text = "";
  for (let start = 0; start < bytes.length; start += MAX_ARGUMENT_COUNT) {
    text += String.fromCharCode.apply(null, bytes.subarray(start, start + MAX_ARGUMENT_COUNT));
  }
  return text;
}

/** The display text of an unquoted cell, without the apostrophe that escapes a formula. */
function decodeCell(cell) {
  const text = /[\x80-\xff]/.test(cell) ? utf8Decoder.decode(encodeByteString(cell)) : cell;
  return text[0] === "'" && /^'+\s*[=+\-@]/.test(text) ? text.slice(1) : text;
}

/**
 * Calls `onMatch` with each match of the sticky `rowPattern` in the gzipped Blob `file`. It reads
 * in chunks, because the whole text may exceed the maximum string length.
 */
async function forEachRow(file, rowPattern, onMatch) {
  const reader = file.stream().pipeThrough(new DecompressionStream("gzip")).getReader();
  let remainder = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const text = remainder + decodeByteString(chunk.value);
    let end = 0;
    for (let match; (match = rowPattern.exec(text)); end = rowPattern.lastIndex) onMatch(match);
    remainder = text.slice(end);
  }
}
