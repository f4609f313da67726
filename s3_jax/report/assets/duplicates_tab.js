// The Duplicates tab. Its items are sets, whose first member is the copy that "Keep one" keeps.

const MAX_CARDS_PER_SET = 24;

function parseDuplicateCell({ duplicateCell }) {
  const [setIndex, memberIndex, similarity, isExact] = parseNumbers(duplicateCell);
  return { setIndex, memberIndex, similarity, isExact: Boolean(isExact) };
}

/** Every set as its {sample, similarity, isExact} members, in the order of page_table.py. */
const listAllDuplicateSets = memoizeBySamples(() => {
  const sets = [];
  for (const sample of dataset.samples) {
    if (!sample.duplicateCell) continue;
    const member = { sample, ...parseDuplicateCell(sample) };
    (sets[member.setIndex] ??= [])[member.memberIndex] = member;
  }
  return sets.filter((members) => members[0]).map((members) => members.filter(Boolean));
});

/** The members with a similarity of at least `threshold`, as an item of the tab. */
function createDuplicateSet(allMembers, threshold) {
  const members = allMembers
    .filter(({ similarity }) => similarity >= threshold)
    .map(({ sample }) => sample);
  const hasDifferent = (field) => members.some((sample) => sample[field] !== members[0][field]);
  return {
    setIndex: allMembers[0].setIndex,
    members,
    isExact: allMembers[0].isExact,
    hasConflict: hasDifferent("given"),
    hasLeakage: hasDifferent("splitCell"),
  };
}

function listDuplicateSets() {
  const threshold = Number(getFilterValue("threshold"));
  return listAllDuplicateSets()
    .map((members) => createDuplicateSet(members, threshold))
    .filter(({ members }) => members.length > 1);
}

function filterDuplicateSets() {
  const kind = getFilterValue("kind");
  return listDuplicateSets().filter((set) => !kind || set[kind]);
}

/** As in gallery.py, one member of each (label, split) comes first if the set is truncated. */
function listShownMembers({ members }) {
  if (members.length <= MAX_CARDS_PER_SET) return members;
  const groups = Map.groupBy(members, ({ given, splitCell }) => `${given} ${splitCell}`);
  const representatives = [...groups.values()].map(([first]) => first);
  return [...new Set([...representatives, ...members])].slice(0, MAX_CARDS_PER_SET);
}

/** A set is resolved when at most one copy remains, or each remaining one was kept individually. */
function isResolved({ members }) {
  const remaining = members.filter((sample) => !isLeftOut(sample));
  return remaining.length < 2 || remaining.every(isDecidedIndividually);
}

/**
 * The first member that remains, or else that the user has not left out individually. As in
 * `s3-jax correct`, an out-of-set copy that is left out in bulk is not replaced by the next.
 */
function findDefaultCopy({ members }) {
  const isRejected = (sample) => isLeftOut(sample) && isDecidedIndividually(sample);
  const candidates = members.filter((sample) => !isRejected(sample));
  const isEligible = (sample) => !isLeftOut(sample) || sample.verdict === "out_of_set";
  return candidates.find(isEligible) ?? candidates[0] ?? members[0];
}

/** Rows with the path of `copy` share its decisions, so leaving them out would leave it out. */
const listOtherCopies = ({ members }, copy) => members.filter(({ key }) => key !== copy.key);

/** Leaves out the other members of a sample's set. Its own label stays undecided. */
function keepOnlyCopy({ index }, onDecided) {
  runWithAllSamples(() => {
    const copy = dataset.samplesByIndex[index]; // loading the sidecar replaces the objects
    const { setIndex } = parseDuplicateCell(copy);
    const set = listDuplicateSets().find((other) => other.setIndex === setIndex);
    const samples = [...listOtherCopies(set, copy), ...[copy].filter(isLeftOut)];
    replaceDecisions(
      samples,
      (sample) => sample !== copy && createDecision(sample, LEFT_OUT, true),
    );
    onDecided?.();
  });
}

const listSurplusCopies = (set) =>
  listOtherCopies(set, findDefaultCopy(set)).filter((sample) => !isLeftOut(sample));

/** A label review decides many copies individually, so the bulk action cannot leave them out. */
function describeSkippedSets(sets) {
  const skippedSets = sets.filter((set) => listSurplusCopies(set).some(isDecidedIndividually));
  if (!skippedSets.length) return "";
  const leakageCount = countMatches(skippedSets, (set) => set.hasLeakage);
  return (
    `In ${formatCount(skippedSets.length, "set")}` +
    (leakageCount ? ` (${formatNumber(leakageCount)} in more than one split)` : "") +
    ", the bulk action skips a copy whose label you decided individually. " +
    "To leave it out, use the set's own buttons."
  );
}

function getKeepOneAction(sets) {
  const listAffectedCopies = (set) => listSurplusCopies(set).filter(allowsBulkDecision);
  const affectedSets = sets.filter((set) => listAffectedCopies(set).length);
  const conflictCount = countMatches(affectedSets, (set) => set.hasConflict);
  return {
    title: `Keep one in ${formatCount(affectedSets.length, "set")}`,
    note:
      "Each set keeps its largest image, or its test copy if it spans splits. Images that you " +
      "decided individually do not change." +
      (conflictCount
        ? ` The labels conflict in ${formatCount(conflictCount, "set")}: check the kept copy's.`
        : ""),
    warning: describeSkippedSets(sets),
    samples: affectedSets.flatMap(listAffectedCopies),
    getDecision: (sample) => createDecision(sample, LEFT_OUT, false),
  };
}

function createMemberCard(set, sample) {
  const isFirst = sample === set.members[0];
  const { similarity } = parseDuplicateCell(sample);
  const role = createDiv(
    "copy-role",
    createSpan("muted", isFirst ? "The preferred copy" : `Similarity ${similarity.toFixed(3)}`),
    createButton("Keep only this", "Leave out the other copies (O)", { value: "keep-only" }),
  );
  return createCard(sample, role);
}

function createSetSection(set) {
  const { members, isExact, hasConflict, hasLeakage } = set;
  const shownMembers = listShownMembers(set);
  const heading = createElement(
    "h3",
    {},
    `${formatNumber(members.length)} ${isExact ? "exact duplicates" : "near-duplicates"}`,
    hasConflict && createSpan("tag alert", "conflicting labels"),
    hasLeakage && createSpan("tag alert", "in more than one split"),
    shownMembers.length < members.length && createSpan("tag", `${shownMembers.length} shown`),
  );
  const keepOne = createButton(
    `Keep one, leave out ${formatNumber(members.length - 1)}`,
    "Keep the largest image, or the test copy if the set spans splits",
    { className: "keep-one", onclick: () => keepOnlyCopy(findDefaultCopy(set)) },
  );
  return createElement(
    "section",
    { className: "duplicate-set" },
    createDiv("set-heading", heading, createSpan("tag resolved-tag", "✓ resolved"), keepOne),
    createDiv("cards", ...shownMembers.map((sample) => createMemberCard(set, sample))),
  );
}

const DUPLICATES_TAB = {
  listItems: filterDuplicateSets,
  statusFilter: "resolution",
  isDone: isResolved,
  doneText: "resolved",
  listSamples: listShownMembers,
  createList: (sets) => createDiv("duplicate-sets", ...sets.map(createSetSection)),
  describeItems: (sets) =>
    `${formatCount(sets.length, "set")} in this filter. Those with conflicting labels come ` +
    "first, then those in more than one split.",
  getEmptyMessage: () =>
    listAllDuplicateSets().length || summary.duplicateSetCount
      ? "No set matches these filters."
      : "No duplicates were found.",
  getBulkAction: getKeepOneAction,
};

function renderThreshold() {
  getElement("threshold-value").value = Number(getFilterValue("threshold")).toFixed(3);
}

/** The slider starts at the least similarity of any member, where no lower value has an effect. */
function initializeThresholdRange() {
  getFilterInput("threshold").min = listAllDuplicateSets()
    .flat()
    .reduce((min, { similarity }) => Math.min(min, similarity), summary.duplicateThreshold);
}

getFilterInput("threshold").defaultValue = summary.duplicateThreshold;
tableListeners.push(initializeThresholdRange);
initializeThresholdRange();
