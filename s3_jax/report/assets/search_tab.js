// The search by file name. It covers every sample, and ignores the filters of the other tabs.

// macOS stores file names in decomposed form, and keyboards produce the composed one.
const normalizeText = (text) => text.normalize().toLowerCase();
const getSearchTexts = createSampleIndex(
  () => [],
  (texts, sample) => texts.push(normalizeText(sample.name)),
);

/** Whether `term` is the base name in `text`, with or without its extension. */
function isExactMatch(text, term) {
  const start = text.lastIndexOf("/") + 1;
  const end = start + term.length;
  return text.startsWith(term, start) && (end === text.length || end === text.lastIndexOf("."));
}

/** The samples whose name has each word of the query, or whose absolute path is the query. */
function searchSamples() {
  const query = getFilterValue("search").trim();
  if (!query) return [];
  const pathMatches = getSamplesByKey().get(decodeByteString(new TextEncoder().encode(query)));
  if (summary.hasPaths && pathMatches) return pathMatches;
  const normalizedQuery = normalizeText(query);
  const exactMatches = [];
  const otherMatches = [];
  const [firstTerm, ...otherTerms] = normalizedQuery.split(/\s+/);
  getSearchTexts().forEach((text, index) => {
    if (!text.includes(firstTerm) || !otherTerms.every((term) => text.includes(term))) return;
    const matches = isExactMatch(text, normalizedQuery) ? exactMatches : otherMatches;
    matches.push(dataset.samples[index]);
  });
  return exactMatches.concat(otherMatches);
}

const SEARCH_TAB = {
  ...SAMPLE_TAB,
  listItems: searchSamples,
  describeItems: (samples) =>
    `${formatNumber(samples.length)} of ${formatCount(dataset.samples.length, "file name")} ` +
    `${samples.length === 1 ? "matches" : "match"}. ` +
    "Exact matches come first, then the most suspect.",
  getEmptyMessage: () => "No file name matches.",
};
