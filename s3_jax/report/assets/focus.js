// Moves the focus through the list. The index after the last entry is the end-of-list notice.

const MIN_VISIBLE_FRACTION = 0.3;
const toolbar = document.querySelector(".toolbar");
let isFocusedImageClipped = false;

// Only an observer can tell that the outer page has scrolled a part of a frame out of view.
const focusObserver = new IntersectionObserver(
  (records) => {
    isFocusedImageClipped = records.at(-1).intersectionRatio < MIN_VISIBLE_FRACTION;
  },
  { threshold: MIN_VISIBLE_FRACTION },
);

function observeFocusedImage() {
  focusObserver.disconnect();
  focusObserver.takeRecords();
  isFocusedImageClipped = false;
  const container = document.activeElement.closest(".card, #close-look");
  if (container) focusObserver.observe(container.querySelector(".thumbnail, #close-look-image"));
}

const getFocusedCard = () => document.activeElement.closest(".card");

/** Whether at least half of the card's image is between the toolbar and the window's bottom. */
function isInView(card) {
  const { top, bottom } = card.querySelector(".thumbnail").getBoundingClientRect();
  const centre = (top + bottom) / 2;
  const isInViewport = centre > toolbar.getBoundingClientRect().bottom && centre < innerHeight;
  return isInViewport && !(isFocusedImageClipped && card === getFocusedCard());
}

function focusCard(card) {
  if (!card) return;
  card.focus({ preventScroll: true });
  // The innermost element is scrolled to last, in case the others are higher than the window.
  for (const element of [card.closest(".duplicate-set"), card, card.querySelector(".thumbnail")]) {
    element?.scrollIntoView({ block: "nearest" });
  }
  observeFocusedImage();
}

/** Shows the entry in the close look if that is open, and else focuses its card. */
function goToEntry(entryIndex) {
  if (!list.entries.length || entryIndex < 0) return;
  if (entryIndex >= list.entries.length) goToListEnd();
  else if (isCloseLookOpen()) openCloseLook(entryIndex);
  else focusCard(showEntry(entryIndex));
}

/** No card has the focus afterwards, so a further key cannot overwrite the last decision. */
function goToListEnd() {
  getElement("close-look").close();
  showEntry(list.entries.length - 1);
  getElement("list-end").focus({ preventScroll: true });
  getElement("list-end").scrollIntoView({ block: "nearest" });
}

/** A first decision moves on to the next open entry, and a changed one to the adjacent entry. */
function decideEntry(entryIndex, action) {
  const entry = list.entries[entryIndex];
  const wasOpen = isOpenEntry(entry);
  runSampleAction(entry.sample, action, () =>
    goToEntry(wasOpen ? findOpenEntry(entryIndex + 1) : entryIndex + 1),
  );
}

/** The first entry if none is open. */
function findFirstOpenEntry() {
  const entryIndex = findOpenEntry();
  return entryIndex < list.entries.length ? entryIndex : 0;
}

function focusFirstOpenCard() {
  getElement("review").scrollIntoView();
  goToEntry(findFirstOpenEntry());
}

/** Applies an undo or redo step, and shows the affected card so that the user sees the change. */
function applyHistoryStep(stack, inverseStack, verb) {
  const keys = new Set(popStep(stack, inverseStack));
  if (keys.size > 1) showToast(`${verb} for ${formatCount(keys.size, "image")}.`);
  if (keys.size !== 1 || (isCloseLookOpen() && keys.has(getCloseLookSample().key))) return;
  const entryIndex = list.entries.findIndex(({ sample }) => keys.has(sample.key));
  if (entryIndex < 0) showToast(`${verb}, for an image that is not in this list.`);
  else goToEntry(entryIndex);
}

const undoLastStep = () => applyHistoryStep(undoStack, redoStack, "Undone");
const redoLastStep = () => applyHistoryStep(redoStack, undoStack, "Redone");

getElement("undo").onclick = undoLastStep;
getElement("redo").onclick = redoLastStep;
getElement("first-open").onclick = focusFirstOpenCard;
getElement("list-end-save").onclick = saveTable;
addEventListener("focusin", observeFocusedImage);

function setToolbarHeight() {
  document.documentElement.style.setProperty("--toolbar-height", `${toolbar.offsetHeight}px`);
}

new ResizeObserver(setToolbarHeight).observe(toolbar);
