// The close look: a dialog with one image at full size, beside its neighbours or duplicates.

const closeLook = {
  entryIndex: 0,
  history: [], // the entry's sample, and then each neighbour that the user has opened
  prefersThumbnail: false,
};

const isCloseLookOpen = () => getElement("close-look").open;
const getCloseLookSample = () => closeLook.history.at(-1);

/** Shows the entry's sample, or `sample` if that is one of its neighbours. */
function openCloseLook(entryIndex, sample = list.entries[entryIndex].sample) {
  closeLook.entryIndex = entryIndex;
  closeLook.history = [...new Set([list.entries[entryIndex].sample, sample])];
  if (!isCloseLookOpen()) getElement("close-look").showModal();
  renderCloseLook();
}

function exitCloseLook() {
  getElement("close-look").close();
  goToEntry(closeLook.entryIndex);
}

function showPreviousCloseLookSample() {
  if (closeLook.history.length < 2) return;
  closeLook.history.pop();
  renderCloseLook();
}

function toggleThumbnail() {
  closeLook.prefersThumbnail = !closeLook.prefersThumbnail;
  renderLargeImage(getCloseLookSample());
}

/** A decision on a neighbour does not move on in the list. */
function decideInCloseLook(action) {
  if (closeLook.history.length > 1) runSampleAction(getCloseLookSample(), action);
  else decideEntry(closeLook.entryIndex, action);
}

function renderLargeImage(sample) {
  const container = getElement("close-look-image");
  const source = getElement("close-look-source");
  const link = getElement("open-original");
  const toggle = getElement("toggle-thumbnail");
  const isThumbnailForced = closeLook.prefersThumbnail && hasThumbnail(sample);
  source.textContent = hasThumbnail(sample) ? "Enlarged thumbnail" : "";
  toggle.textContent = isThumbnailForced ? "Show original" : "Show thumbnail";
  toggle.hidden = !isThumbnailForced;
  // A local file may be in a format, such as TIFF, that only another program can show.
  const [url] = listOriginalUrls(sample);
  link.hidden = !url?.startsWith("file:");
  link.href = url ?? "";
  if (isThumbnailForced) {
    container.replaceChildren(createPreview(sample));
    return;
  }
  showLargeImage(container, sample, (original) => {
    source.textContent = "Original file";
    Object.assign(link, { href: original.src, hidden: false });
    toggle.hidden = !hasThumbnail(sample);
  });
}

/** On the Duplicates tab these are the other members of the set. */
function listRelatedSamples(sample) {
  const { members } = list.entries[closeLook.entryIndex].item;
  if (!members) return { title: "Nearest neighbours", samples: listNeighbours(sample) };
  const samples = listShownMembers({ members }).filter((other) => other !== sample);
  return { title: "Duplicates", samples };
}

function createRelatedButton(sample, other) {
  const image = createDiv("");
  const { decision } = other;
  const button = createNeighbourButton(
    sample,
    other,
    image,
    createClassName("caption", other.given),
    createFileName(other),
    decision && createSpan("tag wrapped", describeDecision(other, getDecidedLabel(decision)).text),
  );
  showLargeImage(image, other);
  return button;
}

function renderCloseLook() {
  const { entryIndex, history } = closeLook;
  const sample = getCloseLookSample();
  const dialog = getElement("close-look");
  dialog.dataset.index = sample.index;
  dialog.className = sample.verdict;
  const isNeighbour = history.length > 1;
  const position = `${formatNumber(entryIndex + 1)} of ${formatNumber(list.entries.length)}`;
  const subject = isNeighbour ? "A neighbour of image" : "Image";
  getElement("close-look-title").textContent = `${subject} ${position}`;
  getElement("close-look-back").hidden = !isNeighbour;
  getElement("close-look-previous").disabled = entryIndex === 0;
  getElement("close-look-details").replaceChildren(
    createMetadata(sample),
    createDetails(sample),
    createDiv("actions", ...createActionButtons(sample)),
  );
  const related = listRelatedSamples(sample);
  getElement("related-title").textContent = related.samples.length ? related.title : "";
  getElement("related").replaceChildren(
    ...related.samples.map((other) => createRelatedButton(sample, other)),
  );
  renderLargeImage(sample);
  renderDecision(dialog);
  dialog.focus();
}

decisionListeners.push(() => isCloseLookOpen() && renderDecision(getElement("close-look")));

getElement("close-look").oncancel = (event) => {
  event.preventDefault();
  exitCloseLook();
};
getElement("close-look-details").onclick = ({ target, detail }) => {
  const action = target.closest("button")?.value;
  // The second click of a double click would decide the next image unseen.
  if (!action || detail > 1) return;
  getElement("close-look").focus();
  if (action === "remove-decision") removeDecisions([getCloseLookSample()]);
  else decideInCloseLook(action);
};
getElement("related").onclick = ({ target }) => {
  if (!target.closest("button")) return;
  const sample = getElementSample(target);
  const previousIndex = closeLook.history.indexOf(sample);
  if (previousIndex < 0) closeLook.history.push(sample);
  else closeLook.history.length = previousIndex + 1;
  renderCloseLook();
};
getElement("close-look-back").onclick = showPreviousCloseLookSample;
getElement("close-look-previous").onclick = () => goToEntry(closeLook.entryIndex - 1);
getElement("close-look-next").onclick = () => goToEntry(closeLook.entryIndex + 1);
getElement("close-look-exit").onclick = exitCloseLook;
getElement("toggle-thumbnail").onclick = toggleThumbnail;
