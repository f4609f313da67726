// The samples, parsed from the table that page_table.py writes. If that is in a sidecar file, only
// the samples with a thumbnail are known until the user selects it.

const CAPTURED_CELL_COUNT = 12;
// The last group captures the `group` cell with its comma, if the table has that column.
const ROW_PATTERN = new RegExp(
  `${Array(CAPTURED_CELL_COUNT).fill(`(${CELL_PATTERN})`).join()}((?:,${CELL_PATTERN})?)\r\n`,
  "gy",
);
const UNCHECKED_CODE = 3;
const VERDICTS = ["ok", "mislabelled", "out_of_set", "ok"];

const dataset = {
  isComplete: false,
  samplesByIndex: [], // sparse until `isComplete`
  samples: [], // by descending error probability, with those that were not audited last
};

const isFlagged = (sample) => sample.verdict !== "ok";
const isAudited = (sample) => sample.index < summary.auditedCount;
const parseNumbers = (cell) => (cell ? cell.split(" ").map(Number) : []);

function listNeighbours(sample) {
  const indices = parseNumbers(sample.neighbourCell);
  return indices.map((index) => dataset.samplesByIndex[index]).filter(Boolean);
}

function parseSample(match, index) {
  // An array pattern would create an iterator for each row.
  const { 1: hash, 2: name, 3: isInArchive, 4: sizeCell, 5: result } = match;
  const { 6: neighbourCell, 7: duplicateCell, 8: qualityCell } = match;
  const pathCell = unquoteCell(match[9]); // the id, if the images are not files
  const givenCell = unquoteCell(match[10]);
  const splitCell = unquoteCell(match[11]);
  const given = labelsByCell.get(givenCell) ?? LEFT_OUT;
  // In "1 37 0.9512", only the suggested label has a variable width.
  const code = result ? Number(result[0]) : 0;
  const suggested = result ? Number(result.slice(2, -7)) : given;
  const probability = result ? Number(result.slice(-6)) : -1;
  return {
    index,
    // The key of its stored decisions. An id is unique only within its split.
    key: summary.hasPaths ? pathCell : `${splitCell}/${pathCell}`,
    hash,
    name: decodeCell(unquoteCell(name)),
    hasFile: summary.hasPaths && isInArchive === "0",
    given,
    suggested,
    probability,
    verdict: VERDICTS[code],
    unchecked: code === UNCHECKED_CODE,
    reviewed: match[12] === "yes",
    pathCell,
    givenCell,
    splitCell,
    groupSuffix: match[13],
    sizeCell,
    neighbourCell,
    duplicateCell,
    qualityCell,
    decision: undefined, // the active one, which decisions.js keeps current
  };
}

/** Sorts packed (probability, index) numbers, which is much faster than calling a comparator. */
function setSamples(samplesByIndex, isComplete) {
  const indexCount = samplesByIndex.length;
  const sortKeys = [];
  samplesByIndex.forEach(({ probability }, index) => {
    sortKeys.push(Math.round(10_000 * (1 - probability)) * indexCount + index);
  });
  const samples = [];
  for (const key of new Float64Array(sortKeys).sort()) {
    samples.push(samplesByIndex[key % indexCount]);
  }
  Object.assign(dataset, { isComplete, samplesByIndex, samples });
}

/** `file` is the gzipped table, as a Blob. */
async function loadTable(file) {
  const samplesByIndex = [];
  await forEachRow(file, ROW_PATTERN, (match) => {
    samplesByIndex.push(parseSample(match, samplesByIndex.length));
  });
  setSamples(samplesByIndex, true);
}

function loadGalleryRows() {
  const samplesByIndex = [];
  for (const [index, row] of Object.entries(gallery.rows)) {
    const [match] = row.matchAll(ROW_PATTERN);
    samplesByIndex[index] = parseSample(match, Number(index));
  }
  setSamples(samplesByIndex, false);
}

const embeddedTable = getEmbeddedText("table-data");
if (embeddedTable) await loadTable(new Blob([Uint8Array.fromBase64(embeddedTable)]));
else loadGalleryRows();
