// The Labels tab. Every tab is an object with these fields:
//   listItems()          the items that match its filters, except `statusFilter`
//   statusFilter         the name of the filter that selects by `isDone`
//   isDone(item)         whether the item counts towards the progress
//   doneText             the word for such items
//   listSamples(item)    the samples of the item's cards
//   createList(items)    the element with their cards
//   describeItems(items) the text above the list
//   getEmptyMessage()    the text in place of an empty list
//   getBulkAction(items) the argument of `confirmBulkAction`, if the tab has a bulk action

const getFilterInput = (name) => getElement(`${name}-filter`);
const getFilterValue = (name) => getFilterInput(name).value;

/** The common fields of the tabs whose items are samples. */
const SAMPLE_TAB = {
  isDone: isDecided,
  doneText: "decided",
  listSamples: (sample) => [sample],
  createList: createCardGrid,
};

function filterAuditedSamples() {
  const [verdict, given, suggested, split] = ["verdict", "given", "suggested", "split"].map(
    getFilterValue,
  );
  const minProbability = Math.round(100 * getFilterValue("probability")) / 10_000;
  return dataset.samples.filter(
    (sample) =>
      isAudited(sample) &&
      (!verdict || (verdict === "flagged" ? isFlagged(sample) : sample.verdict === verdict)) &&
      (!given || sample.given === Number(given)) &&
      (!suggested || getSuggestion(sample) === Number(suggested)) &&
      (!split || sample.splitCell === split) &&
      sample.probability >= minProbability,
  );
}

function describeThumbnailCoverage(samples) {
  const count = samples.length - countMatches(samples, hasThumbnail);
  if (!count) return "";
  return ` The page's size limit leaves ${formatNumber(count)} of them without a thumbnail.`;
}

function getAcceptAction(samples) {
  const undecidedSamples = samples.filter(
    (sample) =>
      isFlagged(sample) && !sample.reviewed && !isDecided(sample) && allowsBulkDecision(sample),
  );
  return {
    title: `Accept ${formatCount(undecidedSamples.length, "undecided suggestion")}`,
    note: "It covers every page of this filter. The images are not marked as reviewed.",
    samples: undecidedSamples,
    getDecision: (sample) => createDecision(sample, getSuggestion(sample), false),
  };
}

const LABELS_TAB = {
  ...SAMPLE_TAB,
  listItems: filterAuditedSamples,
  statusFilter: "decision",
  describeItems: (samples) =>
    `${formatCount(samples.length, "image")} in this filter, most suspect first, each above its ` +
    `nearest neighbours.${describeThumbnailCoverage(samples)}`,
  getEmptyMessage: () =>
    totalFlaggedCount || getFilterValue("verdict") !== "flagged"
      ? "No image matches these filters."
      : "Nothing is flagged. Choose the verdict “Audited ok” to see the most suspect.",
  getBulkAction: getAcceptAction,
};

addClassOptions(getFilterInput("given"));
addClassOptions(getFilterInput("suggested"));
for (const { cell } of summary.splits) {
  getFilterInput("split").add(new Option(decodeCell(cell), cell));
}
getFilterInput("split").parentElement.hidden = summary.splits.length < 2;
