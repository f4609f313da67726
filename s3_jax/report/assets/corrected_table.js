// Applies the decisions to the samples, and formats them as corrected.csv.

const ROWS_PER_CHUNK = 10_000;

function formatCorrectedRow(sample) {
  const { decision } = sample;
  const reviewed = sample.reviewed || decision?.reviewed ? "yes" : "no";
  const cells = [sample.pathCell, decision?.to ?? sample.givenCell, sample.splitCell, reviewed];
  return `${cells.map(quoteCell).join()}${sample.groupSuffix}\r\n`;
}

function createCorrectedTable() {
  const samples = dataset.samplesByIndex;
  const chunks = [`${summary.correctedHeader.join()}\r\n`];
  for (let start = 0; start < samples.length; start += ROWS_PER_CHUNK) {
    const rows = samples.slice(start, start + ROWS_PER_CHUNK).map(formatCorrectedRow);
    chunks.push(encodeByteString(rows.join("")));
  }
  return new Blob(chunks, { type: "text/csv" });
}

/** The numbers of samples whose label in the corrected table is another class, or is removed. */
function countCorrections() {
  const counts = { relabelledCount: 0, leftOutCount: 0 };
  for (const sample of decidedSamples) {
    const label = getResultingLabel(sample, sample.decision);
    if (label !== sample.given) counts[label === LEFT_OUT ? "leftOutCount" : "relabelledCount"]++;
  }
  return counts;
}
