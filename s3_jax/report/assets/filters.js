// The filter controls and the tab buttons, whose state is stored so that a reload returns to it.

const VIEW_STORAGE_KEY = `s3-jax-view/${summary.identity}`;
const LABEL_FILTER_NAMES = ["verdict", "given", "suggested", "split", "probability", "decision"];
const filterInputs = [...document.querySelectorAll('[id$="-filter"]')];

let tabNameBeforeSearch = "labels";
let pressedSelectKey; // the key that is changing a closed drop-down
let lastSelectChange; // its {select, key}

function storeView() {
  const view = {
    tableChecksum: summary.tableChecksum.join(),
    tabName: list.tabName,
    filters: Object.fromEntries(filterInputs.map((input) => [input.id, input.value])),
  };
  accessStorage((storage) => storage.setItem(VIEW_STORAGE_KEY, JSON.stringify(view)));
}

/** Undefined for a view of other results, whose filters may select other classes. */
function loadView() {
  let view;
  accessStorage((storage) => {
    view = JSON.parse(storage.getItem(VIEW_STORAGE_KEY));
  });
  return view?.tableChecksum === summary.tableChecksum.join() ? view : undefined;
}

function changeView(tabName) {
  if (tabName !== "search") tabNameBeforeSearch = tabName;
  showTab(tabName);
  storeView();
}

function navigateToTab(tabName) {
  changeView(tabName);
  focusFirstOpenCard();
}

/** `filters` has values by filter name. The tab's other filters are reset. */
function navigateToLabels(filters) {
  for (const name of LABEL_FILTER_NAMES) getFilterInput(name).value = filters[name] ?? "";
  navigateToTab("labels");
}

/** The focus stays while the user steps through the options of a closed drop-down. */
function handleSelectChange({ target }) {
  lastSelectChange = { select: target, key: pressedSelectKey };
  if (pressedSelectKey) changeView(list.tabName);
  else navigateToTab(list.tabName);
}

/**
 * Enter confirms a change. A letter after a change by arrow key is a review key, and any other
 * letter is the drop-down's type-ahead.
 */
function handleSelectKey(event) {
  const { key, target, altKey } = event;
  const changeKey = lastSelectChange?.select === target && lastSelectChange.key;
  const isLetter = /^\S$/.test(key);
  if (changeKey && (key === "Enter" || (isLetter && changeKey.length > 1))) {
    event.preventDefault();
    event.stopPropagation();
    focusFirstOpenCard();
    return;
  }
  pressedSelectKey = !altKey && (isLetter || /^(Arrow|Page|Home|End)/.test(key)) && key;
}

function handleSearchInput() {
  changeView(getFilterValue("search") ? "search" : tabNameBeforeSearch);
  getElement("review").scrollIntoView();
}

for (const input of filterInputs) {
  // On Back, a browser would restore the value without a change event, so the list would differ.
  input.setAttribute("autocomplete", "off");
  if (input instanceof HTMLSelectElement) {
    input.onchange = handleSelectChange;
    input.onkeydown = handleSelectKey;
    input.onkeyup = input.onpointerdown = () => (pressedSelectKey = undefined);
    input.onblur = () => (pressedSelectKey = lastSelectChange = undefined);
  } else {
    input.oninput = input.type === "search" ? handleSearchInput : () => changeView(list.tabName);
    input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      focusFirstOpenCard();
    };
  }
}
for (const name in TABS) getElement(`${name}-tab`).onclick = () => navigateToTab(name);

getFilterInput("search").addEventListener("keydown", ({ key, isComposing }) => {
  if (key === "Escape" && !isComposing) endSearch();
});
tableListeners.push(() => {
  getElement("close-look").close(); // its entry index refers to the previous list
  navigateToTab(list.tabName);
});
decisionListeners.push(() => undoStack.length && storeView());

function endSearch() {
  getFilterInput("search").value = "";
  navigateToTab(tabNameBeforeSearch);
}

function focusSearch() {
  getFilterInput("search").focus();
  getFilterInput("search").select();
}
