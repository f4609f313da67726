// The Image quality tab.

/** The samples with an issue that matches the filter, by descending score. */
function filterQualitySamples() {
  const selectedIssue = getFilterValue("issue");
  const getScore = (sample) =>
    Math.max(
      ...listQualityIssues(sample)
        .filter(({ issue }) => !selectedIssue || issue === selectedIssue)
        .map(({ score }) => score),
    );
  return dataset.samples
    .filter((sample) => sample.qualityCell)
    .map((sample) => ({ sample, score: getScore(sample) }))
    .filter(({ score }) => score >= 0)
    .sort((first, second) => second.score - first.score)
    .map(({ sample }) => sample);
}

function getLeaveOutAction(samples) {
  const remainingSamples = samples.filter(
    (sample) => !sample.reviewed && !isLeftOut(sample) && allowsBulkDecision(sample),
  );
  return {
    title: `Leave out ${formatCount(remainingSamples.length, "image")}`,
    note:
      "It covers every page of this filter. Images that were reviewed or decided individually " +
      "do not change.",
    samples: remainingSamples,
    getDecision: (sample) => createDecision(sample, LEFT_OUT, false),
  };
}

const QUALITY_TAB = {
  ...SAMPLE_TAB,
  listItems: filterQualitySamples,
  statusFilter: "quality-decision",
  createList: (samples) => createDiv("cards", ...samples.map((sample) => createCard(sample))),
  describeItems: (samples) =>
    `${formatCount(samples.length, "image")} in this filter, worst first. A score runs from 0 to ` +
    `1, and never changes a label's verdict.${describeThumbnailCoverage(samples)}`,
  getEmptyMessage: () => {
    if (summary.qualitySampleCount) return "No image matches these filters.";
    return summary.isQualityMeasured ? "No image has a quality issue." : "It was not measured.";
  },
  getBulkAction: getLeaveOutAction,
};

function renderIssueOptions() {
  const issues = dataset.samples.filter((sample) => sample.qualityCell).flatMap(listQualityIssues);
  for (const option of [...getFilterInput("issue").options].slice(1)) {
    const count = countMatches(issues, ({ issue }) => issue === option.value);
    option.text = `${QUALITY_ISSUE_NAMES[option.value]} (${formatNumber(count)})`;
    option.disabled = !count;
  }
}

for (const issue in QUALITY_ISSUE_NAMES) getFilterInput("issue").add(new Option("", issue));
tableListeners.push(renderIssueOptions);
renderIssueOptions();
