// The dialog in which the user searches the class names and selects a label.

const MAX_OPTION_COUNT = 50;
const lowercaseNames = classNames.map((name) => name.toLowerCase());
const labelDialog = { likelyLabels: [], options: [], highlightedIndex: 0, onSelected: null };

function openLabelDialog(sample, onSelected) {
  labelDialog.likelyLabels = [
    sample.suggested,
    ...listNeighbours(sample).map((neighbour) => neighbour.given),
  ].filter((label) => label !== LEFT_OUT);
  labelDialog.onSelected = onSelected;
  getElement("label-dialog-image").replaceChildren(createPreview(sample));
  getElement("label-search").value = "";
  getElement("label-dialog").showModal();
  renderOptions();
}

/** An exact match comes first, so that the query "1" finds class 1 and not class 10. */
function findMatchingLabels(query) {
  const lowercaseQuery = query.toLowerCase();
  const getRank = (label) => {
    if (classNames[label] === query) return 0;
    if (lowercaseNames[label] === lowercaseQuery) return 1;
    return lowercaseNames[label].startsWith(lowercaseQuery) ? 2 : 3;
  };
  return [...new Set([...labelDialog.likelyLabels, ...classNames.keys()])]
    .filter((label) => lowercaseNames[label].includes(lowercaseQuery))
    .sort((first, second) => getRank(first) - getRank(second));
}

function createOption(label) {
  const properties = {
    id: `option-${label}`,
    className: "wrapped",
    role: "option",
    onclick: () => selectLabel(label),
  };
  return createElement("div", properties, classNames[label]);
}

function renderOptions() {
  const matches = findMatchingLabels(getElement("label-search").value.trim());
  labelDialog.options = matches.slice(0, MAX_OPTION_COUNT);
  getElement("label-options").replaceChildren(...labelDialog.options.map(createOption));
  const omittedCount = matches.length - labelDialog.options.length;
  const note = omittedCount ? `${formatNumber(omittedCount)} more. Type to filter them.` : "";
  getElement("label-note").textContent = matches.length ? note : "No class has that name.";
  highlightOption(0);
}

function highlightOption(index) {
  const options = [...getElement("label-options").children];
  const highlighted = options[index];
  if (!highlighted) return;
  labelDialog.highlightedIndex = index;
  for (const option of options) option.setAttribute("aria-selected", option === highlighted);
  highlighted.scrollIntoView({ block: "nearest" });
  getElement("label-search").setAttribute("aria-activedescendant", highlighted.id);
}

function selectLabel(label) {
  getElement("label-dialog").close();
  labelDialog.onSelected(label);
}

getElement("label-search").oninput = renderOptions;
getElement("label-search").onkeydown = (event) => {
  if (event.isComposing) return;
  const { options, highlightedIndex } = labelDialog;
  if (event.key === "ArrowDown") highlightOption(highlightedIndex + 1);
  else if (event.key === "ArrowUp") highlightOption(highlightedIndex - 1);
  else if (event.key === "Enter" && options.length) selectLabel(options[highlightedIndex]);
  else return;
  event.preventDefault();
};
