// The progress through the current list, and the buttons that depend on the decisions.

function renderProgress() {
  const { tab, progressItems } = list;
  const totalCount = progressItems.length;
  const doneCount = countMatches(progressItems, tab.isDone);
  const text = `${formatNumber(doneCount)} of ${formatNumber(totalCount)} ${tab.doneText}`;
  for (const id of ["progress", "close-look-progress"]) {
    getElement(id).textContent = totalCount ? text : "";
  }
  getElement("progress-bar").style.width = formatPercent(totalCount && doneCount / totalCount);
  getElement("undo").disabled = !undoStack.length;
  getElement("redo").disabled = !redoStack.length;

  const isComplete = doneCount === totalCount;
  getElement("list-end").classList.toggle("complete", isComplete);
  getElement("list-end-text").textContent = `End of the list: ${text}.`;
  getElement("first-open").hidden = findOpenEntry() === list.entries.length;
  renderBulkButton();
}

function renderBulkButton() {
  const action = list.tab.getBulkAction?.(list.items);
  const button = getElement("bulk-action");
  button.hidden = !action;
  button.disabled = !action?.samples.length;
  button.textContent = action ? `${action.title}…` : "";
  getElement("bulk-warning").textContent = action?.warning ?? "";
}

getElement("bulk-action").onclick = () =>
  runWithAllSamples(() => confirmBulkAction(list.tab.getBulkAction(list.items)));

decisionListeners.push(renderProgress);
