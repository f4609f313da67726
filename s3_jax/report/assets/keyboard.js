// Keyboard shortcuts. They act on the image of the close look, or else on the focused card.

const DECISION_KEYS = { a: "accept", r: "reject", l: "other", x: "leave-out" };
const MOVE_KEYS = { arrowright: 1, j: 1, arrowleft: -1, k: -1 };
// Auto-repeat of these would decide or skip samples that the user has not seen.
const UNREPEATED_KEYS = ["a", "r", "x", "o", "s", "enter", "escape"];
const PAGE_SHORTCUTS = { u: undoLastStep, y: redoLastStep, s: saveTable };
const CLOSE_LOOK_SHORTCUTS = { b: showPreviousCloseLookSample, t: toggleThumbnail };
const CARD_KEYS = [...Object.keys({ ...DECISION_KEYS, ...MOVE_KEYS }), "backspace", "o"];

function removeDecisionOf(sample) {
  if (isDecided(sample)) removeDecisions([sample]);
}

function keepOnlyFocusedCopy(card) {
  const section = card.closest(".duplicate-set");
  if (!section) return;
  const entryIndex = getEntryIndex(card);
  const cards = [...section.querySelectorAll(".card")];
  if (cards.length < list.entries[entryIndex].item.members.length || !cards.every(isInView)) {
    showToast("Some copies of this set are out of view. Use its buttons.");
    return;
  }
  keepOnlyCopy(getElementSample(card), () => goToEntry(findOpenEntry(entryIndex + 1)));
}

/** If no card in view has the focus, it only focuses one: no image is decided unseen. */
function handleCardKey(key) {
  const card = getFocusedCard();
  if (!card || !isInView(card)) {
    const visibleCards = getRenderedCards().filter(isInView);
    const openCard = visibleCards.find((other) => isOpenEntry(list.entries[getEntryIndex(other)]));
    focusCard(openCard ?? visibleCards[0] ?? card ?? getRenderedCards()[0]);
    return;
  }
  const entryIndex = getEntryIndex(card);
  if (key in DECISION_KEYS) decideEntry(entryIndex, DECISION_KEYS[key]);
  else if (key in MOVE_KEYS) goToEntry(entryIndex + MOVE_KEYS[key]);
  else if (key === "backspace") removeDecisionOf(getElementSample(card));
  else if (key === "o") keepOnlyFocusedCopy(card);
  else openCloseLook(entryIndex);
}

function handleListEndKey(key) {
  if (MOVE_KEYS[key] < 0) goToEntry(list.entries.length - 1);
  else showToast(getElement("list-end-text").textContent);
}

function handleCloseLookKey(key) {
  if (isFocusedImageClipped) return;
  if (key in DECISION_KEYS) decideInCloseLook(DECISION_KEYS[key]);
  else if (key in MOVE_KEYS) goToEntry(closeLook.entryIndex + MOVE_KEYS[key]);
  else if (key === "backspace") removeDecisionOf(getCloseLookSample());
  else if (key === "enter") exitCloseLook();
}

/** Returns the function that handles `key`, or a falsy value to leave it to the browser. */
function findKeyHandler(key, { target, ctrlKey, metaKey, shiftKey }) {
  if (ctrlKey || metaKey) {
    if (key === "z") return shiftKey ? redoLastStep : undoLastStep;
    return key === "y" && redoLastStep;
  }
  if (key in PAGE_SHORTCUTS) return PAGE_SHORTCUTS[key];
  const isCardKey = CARD_KEYS.includes(key);
  if (isCloseLookOpen()) {
    const isDialogEnter = key === "enter" && target.matches("dialog");
    return isCardKey || isDialogEnter ? handleCloseLookKey : CLOSE_LOOK_SHORTCUTS[key];
  }
  if (key === "/") return focusSearch;
  if (key === "escape") return list.tabName === "search" && endSearch;
  if (target.closest("#list-end")) return isCardKey && handleListEndKey;
  return (isCardKey || (key === "enter" && target.matches(".card"))) && handleCardKey;
}

/** Whether the focused control, or an open dialog other than the close look, needs `key`. */
function isKeyReserved(key, target) {
  if (document.querySelector("dialog[open]:not(#close-look)")) return true;
  if (target.matches('[type="range"], [type="number"]')) return !/^[a-z]$/.test(key);
  return target.matches("select, input");
}

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.defaultPrevented || event.altKey || isKeyReserved(key, event.target)) return;
  const handler = findKeyHandler(key, event);
  if (!handler) return;
  event.preventDefault();
  if (!event.repeat || !UNREPEATED_KEYS.includes(key)) handler(key);
});
