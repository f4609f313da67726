// Shows the first list: the stored view at its first open card, or else the flagged samples.

function restoreView({ tabName, filters }) {
  for (const input of filterInputs) input.value = filters[input.id] ?? input.value;
  changeView(tabName);
  if (!list.entries.length) return;
  if (window === window.top) {
    focusFirstOpenCard();
    return;
  }
  // A frame must not take the focus from its notebook, or scroll it.
  const card = showEntry(findFirstOpenEntry());
  scrollBy(0, card.getBoundingClientRect().top - 2 * toolbar.offsetHeight);
}

history.scrollRestoration = "manual";
const storedView = loadView();
setToolbarHeight();
if (storedView) restoreView(storedView);
else showTab("labels");
document.body.ariaBusy = false;
