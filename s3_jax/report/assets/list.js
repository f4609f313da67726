// The list of the current tab, with its pagination. Only the current page is in the DOM.

const TABS = {
  labels: LABELS_TAB,
  duplicates: DUPLICATES_TAB,
  quality: QUALITY_TAB,
  search: SEARCH_TAB,
};
const CARDS_PER_PAGE = 24;

// It is recomputed only when the tab or a filter changes, so a decided card does not move.
const list = {
  tabName: "labels",
  tab: LABELS_TAB,
  progressItems: [], // before the status filter, so that the progress is the same under each
  items: [],
  entries: [], // a {sample, item} for each card, on any page
  pageStarts: [], // indices into `entries`
  pageIndex: 0,
};

const getRenderedCards = () => [...getElement("list").querySelectorAll(".card")];
const getPageStart = () => list.pageStarts[list.pageIndex];
const getEntryIndex = (card) => getPageStart() + getRenderedCards().indexOf(card);
const getPageEntries = () =>
  list.entries.slice(getPageStart(), list.pageStarts[list.pageIndex + 1]);
const getPageItems = () => [...new Set(getPageEntries().map(({ item }) => item))];

/** An item is never divided between pages. */
function paginateItems(tab, items) {
  const entries = [];
  const pageStarts = [0];
  for (const item of items) {
    if (entries.length - pageStarts.at(-1) >= CARDS_PER_PAGE) pageStarts.push(entries.length);
    for (const sample of tab.listSamples(item)) entries.push({ sample, item });
  }
  return { entries, pageStarts };
}

function showTab(tabName) {
  const tab = TABS[tabName];
  for (const name in TABS) getElement(`${name}-tab`).ariaPressed = name === tabName;
  for (const group of document.querySelectorAll("[data-tab]")) {
    group.hidden = group.dataset.tab !== tabName;
  }
  getElement("search-tab").hidden = !getFilterValue("search");

  const progressItems = tab.listItems();
  const status = tab.statusFilter && getFilterValue(tab.statusFilter);
  const items = status
    ? progressItems.filter((item) => tab.isDone(item) === (status === "decided"))
    : progressItems;
  Object.assign(list, { tabName, tab, progressItems, items }, paginateItems(tab, items));
  getElement("coverage").textContent = items.length ? tab.describeItems(items) : "";
  showPage(0);
  renderThreshold();
  renderProgress();
}

function showPage(pageIndex) {
  list.pageIndex = pageIndex;
  const { tab, items, pageStarts } = list;
  getElement("list").replaceChildren(
    items.length ? tab.createList(getPageItems()) : createDiv("empty muted", tab.getEmptyMessage()),
  );
  renderResolvedSets();

  const isLastPage = pageIndex === pageStarts.length - 1;
  getElement("list-end").hidden = !isLastPage || !items.length;
  getElement("pagination").hidden = pageStarts.length < 2;
  getElement("page-number").textContent =
    `Page ${formatNumber(pageIndex + 1)} of ${formatNumber(pageStarts.length)}`;
  getElement("previous-page").disabled = pageIndex === 0;
  getElement("next-page").disabled = isLastPage;
}

/** Shows the page of `entryIndex`, and returns its card. */
function showEntry(entryIndex) {
  const pageIndex = list.pageStarts.findLastIndex((start) => start <= entryIndex);
  if (pageIndex !== list.pageIndex) showPage(pageIndex);
  return getRenderedCards()[entryIndex - getPageStart()];
}

function renderResolvedSets() {
  const items = getPageItems();
  for (const [index, section] of getElement("list").querySelectorAll(".duplicate-set").entries()) {
    section.classList.toggle("resolved", isResolved(items[index]));
  }
}

function isOpenEntry({ sample, item }) {
  return !list.tab.isDone(item) && !isDecidedIndividually(sample);
}

/** The index of the first entry from `start` on that needs a decision, or the list's length. */
function findOpenEntry(start = 0) {
  let index = start;
  while (index < list.entries.length && !isOpenEntry(list.entries[index])) index++;
  return index;
}

function changePage(offset) {
  showPage(list.pageIndex + offset);
  getElement("review").scrollIntoView();
  focusCard(getRenderedCards()[0]);
}

function renderChangedCards(keys) {
  for (const card of getRenderedCards()) {
    if (keys.has(getElementSample(card).key)) renderDecision(card);
  }
}

decisionListeners.push(renderChangedCards, renderResolvedSets);

getElement("list").onclick = ({ target }) => {
  const button = target.closest("button");
  const card = button?.closest(".card");
  if (!card) return;
  const sample = getElementSample(button);
  card.focus({ preventScroll: true });
  if (button.value === "close-look") openCloseLook(getEntryIndex(card), sample);
  else if (button.value === "keep-only") keepOnlyCopy(sample);
  else runSampleAction(sample, button.value);
};
getElement("previous-page").onclick = () => changePage(-1);
getElement("next-page").onclick = () => changePage(1);
