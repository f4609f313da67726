// The noise matrix as a heatmap. A cell opens the cards that it stands for, if there are any.

const MAX_ANNOTATED_CLASS_COUNT = 12; // the cells of a larger matrix are too small for numbers
// Column names are horizontal if each fits its part of a row.
const MAX_HORIZONTAL_NAME_LENGTH = 10;
const ROW_CHARACTER_COUNT = 56;
const MATRIX_MOVES = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

const getPairKey = (trueLabel, given) => trueLabel * classNames.length + given;
const matrixFractions = new Map(
  summary.noiseMatrix.entries.map(([row, column, fraction]) => [getPairKey(row, column), fraction]),
);
// The matrix is estimated from the training split alone, wherever one was audited.
const matrixSplit = summary.splits.some(({ cell }) => cell === "train") ? "train" : "";

/** By pair key, the number of samples that a click on the cell lists. */
const getCellCounts = memoizeBySamples(() => {
  const counts = new Map();
  for (const sample of dataset.samples) {
    if (!isAudited(sample) || sample.verdict === "out_of_set") continue;
    if (matrixSplit && sample.splitCell !== matrixSplit) continue;
    const key = getPairKey(sample.suggested, sample.given);
    counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  return counts;
});

function describeMatrixCell(trueLabel, given, fraction, sampleCount) {
  const percent = fraction
    ? formatPercent(fraction)
    : `At most ${formatPercent(summary.noiseMatrix.minFraction)}`;
  const verdict = trueLabel === given ? "audited ok" : "flagged";
  return (
    `${percent} of the true ${classNames[trueLabel]} are labelled ${classNames[given]}: ` +
    `${sampleCount ? formatCount(sampleCount, "image") : "no image"} ${verdict}.`
  );
}

/** Off the diagonal, a fraction of `fullScaleRate` has the full colour. */
function createMatrixCell(trueLabel, given, fullScaleRate, isAnnotated) {
  const key = getPairKey(trueLabel, given);
  const fraction = matrixFractions.get(key) ?? 0;
  const sampleCount = getCellCounts().get(key);
  const isDiagonal = trueLabel === given;
  const intensity = isDiagonal ? fraction : fraction / fullScaleRate;
  const verdict = isDiagonal ? "ok" : "mislabelled";
  const filters = { verdict, given, suggested: trueLabel, split: matrixSplit };
  const description = describeMatrixCell(trueLabel, given, fraction, sampleCount);
  const showDescription = () => (getElement("matrix-cell-note").textContent = description);
  const cell = createElement("button", {
    className: `cell ${isDiagonal ? "diagonal" : "off-diagonal"}`,
    ariaLabel: description,
    ariaDisabled: !sampleCount,
    tabIndex: -1,
    onclick: () => sampleCount && navigateToLabels(filters),
    onfocus: showDescription,
    onpointerenter: showDescription,
  });
  cell.style.setProperty("--intensity", formatPercent(intensity));
  cell.classList.toggle("saturated", !isDiagonal && intensity > 0.7);
  if (isAnnotated && fraction >= 0.005) cell.textContent = Math.round(100 * fraction);
  return cell;
}

/** The selected class and those most confused with it, or else the most confused of all. */
function listMatrixLabels() {
  const { labels, entries } = summary.noiseMatrix;
  if (!getElement("matrix-class").value) return labels;
  const label = Number(getElement("matrix-class").value);
  const pairs = entries
    .filter(([row, column]) => row === label || column === label)
    .sort((first, second) => second[2] - first[2]);
  const relatedLabels = pairs.flatMap(([row, column]) => [row, column]);
  return [...new Set([label, ...relatedLabels])].slice(0, MAX_ANNOTATED_CLASS_COUNT);
}

function describeNoiseMatrix(classCount, fullScaleRate) {
  let text = "Estimated percent of each true class (row) under each given label (column).";
  if (classCount > MAX_ANNOTATED_CLASS_COUNT) {
    text += ` Full orange is ${formatPercent(fullScaleRate)}.`;
  }
  if (classCount < classNames.length && !getElement("matrix-class").value) {
    const totalCount = formatNumber(classNames.length);
    text += ` These are the ${classCount} most confused of ${totalCount} classes.`;
  }
  return text;
}

function renderNoiseMatrix() {
  const labels = listMatrixLabels();
  const errorRates = labels.flatMap((row) =>
    labels.map((column) => (row !== column && matrixFractions.get(getPairKey(row, column))) || 0),
  );
  const fullScaleRate = Math.max(MIN_FULL_SCALE_RATE, ...errorRates);
  const isAnnotated = labels.length <= MAX_ANNOTATED_CLASS_COUNT;
  const rows = labels.flatMap((trueLabel) => [
    createClassName("row-name", trueLabel, SHORT_NAME_LENGTH),
    ...labels.map((given) => createMatrixCell(trueLabel, given, fullScaleRate, isAnnotated)),
  ]);
  const columnNames = labels.map((given) =>
    createClassName("column-name", given, SHORT_NAME_LENGTH),
  );

  const matrix = getElement("matrix");
  const maxNameLength = Math.min(MAX_HORIZONTAL_NAME_LENGTH, ROW_CHARACTER_COUNT / labels.length);
  const hasShortNames = labels.every((label) => classNames[label].length <= maxNameLength);
  matrix.classList.toggle("short-names", hasShortNames);
  matrix.style.setProperty("--class-count", labels.length);
  matrix.replaceChildren(...rows, createSpan(""), ...columnNames);
  matrix.querySelector(".cell").tabIndex = 0;
  getElement("matrix-note").textContent = describeNoiseMatrix(labels.length, fullScaleRate);
}

/** The matrix is one tab stop, within which the arrow keys move. */
function moveMatrixFocus(event) {
  if (!(event.key in MATRIX_MOVES) || event.altKey) return;
  event.preventDefault();
  const cells = [...getElement("matrix").querySelectorAll(".cell")];
  const size = Math.sqrt(cells.length);
  const index = cells.indexOf(event.target);
  const [rowOffset, columnOffset] = MATRIX_MOVES[event.key];
  const clamp = (value) => Math.min(Math.max(value, 0), size - 1);
  const row = clamp(Math.floor(index / size) + rowOffset);
  const target = cells[row * size + clamp((index % size) + columnOffset)];
  for (const cell of cells) cell.tabIndex = cell === target ? 0 : -1;
  target.focus();
}

getElement("matrix-title").append(matrixSplit ? " of the train split" : " of all audited splits");
getElement("matrix").onkeydown = moveMatrixFocus;
getElement("matrix-class").onchange = renderNoiseMatrix;
if (summary.noiseMatrix.labels.length < classNames.length) {
  addClassOptions(getElement("matrix-class"));
  getElement("matrix-class").hidden = false;
}
tableListeners.push(renderNoiseMatrix);
renderNoiseMatrix();
