// The dialog that previews a bulk action: what it changes in the corrected table.

const MAX_TRANSITION_COUNT = 5;

/** The {from, to} labels of each of `samples` whose label `getDecision` would change. */
function listLabelChanges(samples, getDecision) {
  const changes = samples.map((sample) => ({
    from: getResultingLabel(sample, sample.decision),
    to: getResultingLabel(sample, getDecision(sample)),
  }));
  return changes.filter(({ from, to }) => from !== to);
}

function describeLabelChanges(changes) {
  const droppedCount = countMatches(changes, ({ to }) => to === LEFT_OUT);
  const restoredCount = countMatches(changes, ({ from }) => from === LEFT_OUT);
  const changedCount = changes.length - droppedCount - restoredCount;
  return (
    `changes ${formatCount(changedCount, "label")} and ` +
    `leaves out ${formatCount(droppedCount, "image")}` +
    (restoredCount ? `, and puts back ${formatCount(restoredCount, "image")}.` : ".")
  );
}

/** A row for each of the most frequent pairs of labels in `changes`. */
function createTransitionRows(changes) {
  const groups = [...Map.groupBy(changes, ({ from, to }) => `${from} ${to}`).values()];
  groups.sort((first, second) => second.length - first.length);
  const getName = (label) => (label === LEFT_OUT ? "left out" : getAbbreviatedName(label));
  const createRow = (text, count) =>
    createDiv("", createSpan("wrapped", text), createElement("b", {}, formatNumber(count)));
  const rows = groups.slice(0, MAX_TRANSITION_COUNT).map((group) => {
    const [{ from, to }] = group;
    return createRow(`${getName(from)} → ${getName(to)}`, group.length);
  });
  const otherCount = sum(groups.slice(MAX_TRANSITION_COUNT).map((group) => group.length));
  return otherCount ? [...rows, createRow("Others", otherCount)] : rows;
}

/** If the user confirms, replaces the decision of each of `samples` with `getDecision(sample)`. */
function confirmBulkAction({ title, note = "", samples, getDecision }) {
  const changes = listLabelChanges(samples, getDecision);
  const effect = describeLabelChanges(changes);
  getElement("bulk-title").textContent = title;
  getElement("bulk-effect").textContent = `This ${effect}`;
  getElement("bulk-transitions").replaceChildren(...createTransitionRows(changes));
  getElement("bulk-note").textContent = note;
  getElement("bulk-confirm").onclick = () => {
    getElement("bulk-dialog").close();
    replaceDecisions(samples, getDecision);
    showToast(`${title}: done. Undo reverses it.`);
  };
  getElement("bulk-dialog").showModal();
}

getElement("bulk-cancel").onclick = () => getElement("bulk-dialog").close();
