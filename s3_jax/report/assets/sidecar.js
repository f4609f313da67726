// Loads the sample table from its sidecar file, which only the user can select.

const tableListeners = [];
let onTableLoaded;

/** Calls `action` once every sample is loaded, and never if the user cancels the selection. */
function runWithAllSamples(action) {
  if (dataset.isComplete) {
    action();
    return;
  }
  onTableLoaded = action;
  getElement("sidecar-dialog").showModal();
}

async function loadSidecar(file) {
  const trailer = await file.slice(-summary.tableChecksum.length).arrayBuffer();
  if (new Uint8Array(trailer).join() !== summary.tableChecksum.join()) {
    throw new Error("It is not the file that was written with this page.");
  }
  await loadTable(file);
}

function renderSidecarNotice() {
  getElement("sidecar-notice").hidden = dataset.isComplete;
  getElement("sidecar-count").textContent =
    `${formatNumber(dataset.samples.length)} of ${formatCount(summary.sampleCount, "image")}`;
}

getElement("sidecar-name").textContent = summary.sidecarName;
getElement("load-sidecar").onclick = () => runWithAllSamples(() => {});
getElement("sidecar-input").onchange = async ({ target }) => {
  const [file] = target.files;
  if (!file) return;
  const message = getElement("sidecar-error");
  message.hidden = true;
  target.disabled = true;
  try {
    await loadSidecar(file);
  } catch (error) {
    message.textContent = `The file cannot be loaded. ${error.message}`;
    message.hidden = false;
    return;
  } finally {
    target.value = "";
    target.disabled = false;
  }
  getElement("sidecar-dialog").close();
  for (const listener of tableListeners) listener();
  onTableLoaded();
};

tableListeners.push(renderSidecarNotice);
renderSidecarNotice();
