// Actions on all decisions of this dataset.

/** A soft delete, so that it can be reversed after a reload too. It replaces the previous one. */
function clearDecisions() {
  const samples = [...decidedSamples];
  if (!samples.length) {
    showToast("This dataset has no decisions.");
    return;
  }
  confirmBulkAction({
    title: `Clear ${formatCount(samples.length, "decision")}`,
    note: "They can be restored, also after a reload.",
    samples: [...samples, ...clearedSamples],
    getDecision: ({ decision }) => decision && { ...decision, cleared: true },
  });
}

function restoreDecisions() {
  const samples = [...clearedSamples];
  confirmBulkAction({
    title: `Restore ${formatCount(samples.length, "decision")}`,
    samples,
    getDecision: (sample) => ({ ...findClearedDecision(sample), cleared: undefined }),
  });
}

function applyUnverifiedDecisions() {
  const samples = [...unverifiedSamples];
  confirmBulkAction({
    title: `Apply ${formatCount(samples.length, "unverified decision")}`,
    samples,
    getDecision: findUnverifiedDecision,
  });
}

function renderDatasetActions() {
  // Until the sidecar is loaded, any stored key may be one of this dataset's.
  const mayHaveUnloadedDecisions = !dataset.isComplete && storedDecisions.size > 0;
  getElement("clear").disabled = !decidedSamples.size && !mayHaveUnloadedDecisions;

  const clearedCount = clearedSamples.size;
  getElement("restore").hidden = !clearedCount;
  getElement("restore").textContent = `Restore ${formatCount(clearedCount, "cleared decision")}`;

  const unverifiedCount = unverifiedSamples.size;
  getElement("unverified").hidden = !unverifiedCount;
  getElement("unverified-count").textContent = formatCount(unverifiedCount, "unverified decision");
}

for (const [id, action] of Object.entries({
  clear: clearDecisions,
  restore: restoreDecisions,
  "apply-unverified": applyUnverifiedDecisions,
  "discard-unverified": () => removeDecisions([...unverifiedSamples]),
})) {
  getElement(id).onclick = () => runWithAllSamples(action);
}

decisionListeners.push(renderDatasetActions);
tableListeners.push(renderDatasetActions);
renderDatasetActions();
