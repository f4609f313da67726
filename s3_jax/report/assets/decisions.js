// Finds, records, undoes and redoes the user's decisions.
//
// A stored decision has these fields:
//   hash      the prefix of the image's content hash
//   from      the given class
//   to        the new class, or "" to leave the sample out
//   reviewed  true if it was made individually, false if in bulk
//   cleared   true if it is soft-deleted
// Classes are stored as their CSV cells, which stay valid when the class order changes. A key has a
// list of decisions, because in another report the same path can have other content or another
// label.

const undoStack = [];
const redoStack = [];
// The samples with a decision of each kind. Storage also has other datasets of the same name.
const decidedSamples = new Set();
const clearedSamples = new Set();
const unverifiedSamples = new Set();

const getLabelCell = (label) => (label === LEFT_OUT ? "" : summary.classCells[label]);
const getSuggestion = (sample) => (sample.verdict === "out_of_set" ? LEFT_OUT : sample.suggested);

function matchesSample(sample, { hash, from, to }) {
  return hash === sample.hash && (from === sample.givenCell || to === sample.givenCell);
}

/** A bulk decision expires once the data has its new label, since it did not review that label. */
function appliesToSample(sample, decision) {
  return (
    matchesSample(sample, decision) &&
    (decision.reviewed || decision.from === sample.givenCell) &&
    (decision.to === "" || labelsByCell.has(decision.to))
  );
}

function findDecision(sample, isCleared) {
  return storedDecisions
    .get(sample.key)
    ?.findLast(
      (decision) => appliesToSample(sample, decision) && Boolean(decision.cleared) === isCleared,
    );
}

const findClearedDecision = (sample) => !sample.decision && findDecision(sample, true);

/** A decision stored without a hash, until the user applies, discards or replaces it. */
function findUnverifiedDecision(sample) {
  if (!unverifiedDecisions.has(sample.key) || storedDecisions.has(sample.key)) return undefined;
  const decision = { ...unverifiedDecisions.get(sample.key), hash: sample.hash };
  return appliesToSample(sample, decision) ? decision : undefined;
}

const getDecidedLabel = (decision) => labelsByCell.get(decision.to) ?? LEFT_OUT;

const isDecided = (sample) => Boolean(sample.decision);
const isDecidedIndividually = (sample) => Boolean(sample.decision?.reviewed);

/** The label of `sample` in the corrected table, under `decision` if that is defined. */
function getResultingLabel(sample, decision) {
  return decision && !decision.cleared ? getDecidedLabel(decision) : sample.given;
}

const isLeftOut = (sample) => getResultingLabel(sample, sample.decision) === LEFT_OUT;

/** Whether a bulk action may decide `sample`. It never overrides an individual decision. */
function allowsBulkDecision(sample) {
  return !isDecidedIndividually(sample) && !unverifiedSamples.has(sample);
}

function createDecision({ hash, givenCell }, label, reviewed) {
  return { hash, from: givenCell, to: getLabelCell(label), reviewed };
}

function recordDecision(sample, label) {
  replaceDecisions([sample], () => createDecision(sample, label, true));
}

function removeDecisions(samples) {
  replaceDecisions(samples, () => undefined);
}

/** One undo step: replaces each sample's decisions with `getDecision(sample)`, if it is defined. */
function replaceDecisions(samples, getDecision) {
  const changes = new Map();
  for (const sample of samples) {
    const previous = changes.get(sample.key) ?? storedDecisions.get(sample.key) ?? [];
    const unrelated = previous.filter((decision) => !matchesSample(sample, decision));
    changes.set(sample.key, [...unrelated, getDecision(sample)].filter(Boolean));
  }
  for (const [key, decisions] of changes) {
    // An empty list is kept only to mask an unverified decision.
    if (!decisions.length && !unverifiedDecisions.has(key)) changes.set(key, undefined);
  }
  redoStack.length = 0;
  applyStep([...changes], undoStack);
}

/** Stores `changes`, and pushes the changes that reverse them onto `inverseStack`. */
function applyStep(changes, inverseStack) {
  inverseStack.push(changes.map(([key]) => [key, storedDecisions.get(key)]));
  storeChanges(changes);
}

/** Applies the last step of `stack`, if there is one. Returns the keys that it changed. */
function popStep(stack, inverseStack) {
  const changes = stack.pop();
  if (!changes) return [];
  applyStep(changes, inverseStack);
  return changes.map(([key]) => key);
}

/** Updates `decision` and the three sets for the samples with `keys`. */
function refreshSamples(keys) {
  for (const key of keys) {
    for (const sample of getSamplesByKey().get(key) ?? []) {
      const setMembership = (set, isMember) => (isMember ? set.add(sample) : set.delete(sample));
      sample.decision = findDecision(sample, false);
      setMembership(decidedSamples, sample.decision);
      setMembership(clearedSamples, findClearedDecision(sample));
      setMembership(unverifiedSamples, findUnverifiedDecision(sample));
    }
  }
}

decisionListeners.push(refreshSamples);
tableListeners.push(() => {
  for (const set of [decidedSamples, clearedSamples, unverifiedSamples]) set.clear();
  refreshSamples([...storedDecisions.keys(), ...unverifiedDecisions.keys()]);
});
notifyListeners();
