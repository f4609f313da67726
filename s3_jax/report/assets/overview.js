// The headline, and the counts by verdict, split and class. A click on a count filters the cards.

const MAX_CLASS_BAR_COUNT = 200;
// The least error rate that fills a bar or a colour scale, so that rare errors do not look large.
const MIN_FULL_SCALE_RATE = 0.05;

function renderHeadline() {
  const { title, auditedCount, caveats } = summary;
  document.title = `${title}: label report`;
  getElement("title").textContent = title;
  const verb = totalFlaggedCount > 1 ? "look" : "looks";
  getElement("headline").replaceChildren(
    totalFlaggedCount ? createSpan("flagged-count", formatNumber(totalFlaggedCount)) : "None",
    ` of ${formatCount(auditedCount, "label")} ${verb} wrong`,
  );
  getElement("error-rate").textContent = describeErrorRate();
  for (const caveat of caveats) {
    getElement("caveats").append(createElement("p", { className: "warning" }, caveat));
  }
  getElement("start-review").hidden = !totalFlaggedCount;
  getElement("start-review").onclick = () => navigateToLabels({ verdict: "flagged" });
}

function describeErrorRate() {
  const { auditedCount, sampleCount, errorRate } = summary;
  const errorCount = Math.round(errorRate * auditedCount);
  const description =
    `Expected error rate ${formatPercent(errorRate)}: about ` +
    `${formatCount(errorCount, "label")}, counting each by its probability of being wrong.`;
  if (sampleCount === auditedCount) return description;
  return (
    `${description} Not audited: ${formatCount(sampleCount - auditedCount, "further image")}, ` +
    "unreadable (see skipped.csv) or not trained on."
  );
}

function createTile(className, name, count, note, onclick) {
  return createElement(
    "button",
    { className: `tile ${className}`, onclick },
    createSpan("tile-name", name),
    createElement("b", {}, formatNumber(count)),
    createSpan("muted", note),
  );
}

function renderTiles() {
  const { uncheckedCount, duplicateSetCount, qualitySampleCount } = summary;
  const createVerdictTile = (verdict, name, count, note) =>
    createTile(verdict, name, count, note, () => navigateToLabels({ verdict }));
  const okNote = uncheckedCount
    ? `and ${formatNumber(uncheckedCount)} not audited`
    : "the given label fits";
  const duplicatesNote = `${duplicateSetCount === 1 ? "set" : "sets"} of duplicates`;
  const qualityNote = summary.isQualityMeasured
    ? `${qualitySampleCount === 1 ? "image" : "images"} with an issue`
    : "not measured";
  const createTabTile = (tabName, name, count, note) => {
    getElement(`${tabName}-tab`).append(createSpan("tag", formatNumber(count)));
    return createTile(tabName, name, count, note, () => navigateToTab(tabName));
  };
  const mislabelledCount = countVerdict("mislabelled");
  getElement("tiles").append(
    createVerdictTile("mislabelled", "Mislabelled", mislabelledCount, "another class fits"),
    createVerdictTile("out_of_set", "Out of set", countVerdict("out_of_set"), "no class fits"),
    createVerdictTile("ok", "Audited ok", countVerdict("ok") - uncheckedCount, okNote),
    createTabTile("duplicates", "Duplicates", duplicateSetCount, duplicatesNote),
    createTabTile("quality", "Image quality", qualitySampleCount, qualityNote),
  );
}

/** `rows` are {nameElement, flaggedCount, auditedCount, filters}, shown at a common scale. */
function createBars(rows) {
  const fullScaleCount = Math.max(
    ...rows.flatMap((row) => [row.flaggedCount, MIN_FULL_SCALE_RATE * row.auditedCount]),
  );
  return rows.map(({ nameElement, flaggedCount, auditedCount, filters }) => {
    const verdict = flaggedCount ? "flagged" : "ok";
    const denominator = createSpan("muted", ` of ${formatNumber(auditedCount)}`);
    return createElement(
      "button",
      { onclick: () => navigateToLabels({ verdict, ...filters }) },
      nameElement,
      createMeter(flaggedCount / fullScaleCount),
      createSpan("", formatNumber(flaggedCount), denominator),
      createSpan("muted", formatPercent(flaggedCount / auditedCount)),
    );
  });
}

function renderSplitBars() {
  const rows = summary.splits.map((split) => ({
    ...split,
    nameElement: createSpan("wrapped", decodeCell(split.cell)),
    filters: { split: split.cell },
  }));
  const countTexts = rows.map(
    (row) => `${formatNumber(row.flaggedCount)} of ${formatNumber(row.auditedCount)}`,
  );
  const maxLength = Math.max(...countTexts.map((text) => text.length));
  getElement("splits").parentElement.style.setProperty("--count-width", `${maxLength}ch`);
  getElement("splits").append(...createBars(rows));
}

function renderClassBars() {
  const { ok, mislabelled, out_of_set: outOfSet } = summary.classCounts;
  const rows = classNames
    .map((_, given) => {
      const flaggedCount = mislabelled[given] + outOfSet[given];
      const auditedCount = flaggedCount + ok[given];
      const nameElement = createClassName("", given);
      return { nameElement, flaggedCount, auditedCount, filters: { given } };
    })
    .filter((row) => row.auditedCount > 0)
    .sort((first, second) => second.flaggedCount - first.flaggedCount);
  getElement("classes").append(...createBars(rows.slice(0, MAX_CLASS_BAR_COUNT)));
  if (rows.length > MAX_CLASS_BAR_COUNT) {
    const note = `The ${MAX_CLASS_BAR_COUNT} most flagged of ${formatNumber(rows.length)} classes.`;
    getElement("classes").after(createElement("p", { className: "muted" }, note));
  }
}

renderHeadline();
renderTiles();
renderSplitBars();
renderClassBars();
