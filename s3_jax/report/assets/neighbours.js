// The cards that show their sample's nearest neighbours.

// Loading images is most of the cost of a page, so neighbours are loaded as their card nears view.
const neighbourObserver = new IntersectionObserver(
  (records) => {
    for (const { target } of records.filter((record) => record.isIntersecting)) {
      neighbourObserver.unobserve(target);
      for (const button of target.querySelectorAll(".neighbour")) {
        button.firstChild.replaceWith(createPreview(getElementSample(button)));
      }
    }
  },
  { rootMargin: "100px" },
);

/** A button that opens the close look at `neighbour`, coloured by how its label relates. */
function createNeighbourButton(sample, neighbour, ...children) {
  const title = `${neighbour.name}, labelled ${getClassName(neighbour.given)}`;
  const properties = { className: "neighbour", value: "close-look", title };
  const button = createElement("button", properties, ...children);
  if (neighbour.given === sample.given) button.classList.add("matches-given");
  else if (neighbour.given === sample.suggested) button.classList.add("matches-suggested");
  button.dataset.index = neighbour.index;
  return button;
}

function createNeighbourList(sample) {
  const buttons = listNeighbours(sample).map((neighbour) => {
    const caption = createClassName("caption", neighbour.given, SHORT_NAME_LENGTH);
    const button = createNeighbourButton(sample, neighbour, createSpan("placeholder"), caption);
    button.tabIndex = -1; // the keyboard reaches the neighbours in the close look
    return button;
  });
  return buttons.length > 0 && createDiv("neighbours", ...buttons);
}

function createCardGrid(samples) {
  const cards = samples.map((sample) => createCard(sample, createNeighbourList(sample)));
  neighbourObserver.disconnect();
  for (const card of cards) neighbourObserver.observe(card);
  return createDiv("cards", ...cards);
}
