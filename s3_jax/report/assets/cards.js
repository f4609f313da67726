// A sample's card: its image, its labels and the decision buttons.

const QUALITY_ISSUE_NAMES = {
  blurred: "blurred",
  dark: "dark",
  overexposed: "overexposed",
  blank: "blank",
  odd_size: "odd size",
  odd_shape: "odd shape",
};

const hasMultipleSplits = memoizeBySamples(
  () =>
    summary.splits.length > 1 ||
    dataset.samples.some((sample) => sample.splitCell !== summary.splits[0].cell),
);

/** `element` is inside a card, a neighbour's button or the close look. */
const getElementSample = (element) =>
  dataset.samplesByIndex[element.closest("[data-index]").dataset.index];

/** The {issue, score} pairs of `sample`. */
function listQualityIssues({ qualityCell }) {
  const pairs = qualityCell ? qualityCell.split(" ").map((text) => text.split(":")) : [];
  return pairs.map(([issue, score]) => ({ issue, score: Number(score) }));
}

/** `action` is a button's value. `onDecided` is not called if the label dialog is cancelled. */
function runSampleAction(sample, action, onDecided) {
  const applyLabel = (label) => {
    recordDecision(sample, label);
    onDecided?.();
  };
  if (action === "accept") applyLabel(getSuggestion(sample));
  else if (action === "reject") applyLabel(sample.given);
  else if (action === "leave-out") applyLabel(LEFT_OUT);
  else if (action === "other") openLabelDialog(sample, applyLabel);
  else if (action === "remove-decision") removeDecisions([sample]);
}

/** `middle` is an element between the file name and the buttons. */
function createCard(sample, middle) {
  const properties = { className: "thumbnail", value: "close-look" };
  const card = createElement(
    "article",
    { className: `card ${sample.verdict}`, tabIndex: -1 },
    createDiv(
      "sample",
      createButton(createPreview(sample), "Look closely (Enter)", properties),
      createDetails(sample),
    ),
    createMetadata(sample),
    middle,
    createDiv("actions", ...createActionButtons(sample)),
  );
  card.dataset.index = sample.index;
  renderDecision(card);
  return card;
}

function createDetails(sample) {
  const createField = (name, value) => createDiv("field", createSpan("muted", name), value);
  const resultFields = isAudited(sample)
    ? [
        createField("Suggested", createSuggestion(sample)),
        createField("P(wrong)", createProbabilityMeter(sample.probability)),
      ]
    : [createField("Verdict", "not audited")];
  return createDiv(
    "details",
    createField("Given", createClassName("given", sample.given)),
    ...resultFields,
    createDiv("decision"),
  );
}

function createSuggestion({ verdict, suggested }) {
  if (verdict === "mislabelled") return createClassName("suggested", suggested);
  return createSpan("suggested", verdict === "ok" ? "the same" : "out of set");
}

function createProbabilityMeter(probability) {
  const text = createSpan("probability", formatPercent(probability));
  return createDiv("probability-meter", text, createMeter(probability));
}

/** The whole name, wrapped: any part of it may be the one that distinguishes it. */
function createFileName({ name }) {
  const directory = name.slice(0, name.lastIndexOf("/") + 1);
  return createElement(
    "bdi",
    { className: "wrapped name" },
    directory && createSpan("muted", directory),
    createSpan("base-name", name.slice(directory.length)),
  );
}

function createMetadata(sample) {
  const issueTags = listQualityIssues(sample).map(({ issue, score }) =>
    createSpan("tag alert", `${QUALITY_ISSUE_NAMES[issue]} ${score.toFixed(2)}`),
  );
  return createDiv(
    "metadata",
    createFileName(sample),
    hasMultipleSplits() && createSpan("tag wrapped", decodeCell(sample.splitCell)),
    sample.sizeCell && createSpan("tag", sample.sizeCell.replace(" ", " × ")),
    sample.reviewed && createSpan("tag", "reviewed"),
    sample.unchecked && createSpan("tag", "not audited"),
    ...issueTags,
  );
}

function createActionButtons(sample) {
  const givenName = getClassName(sample.given);
  const createAction = (value, text, title) => createButton(text, title, { value });
  const other = createAction("other", "Other…", "Choose another label (L)");
  const leaveOut = createAction("leave-out", "Leave out", "Leave the image out (X)");
  if (!isFlagged(sample)) {
    return [createAction("reject", "Keep", `Keep ${givenName} (A or R)`), other, leaveOut];
  }
  const reject = createAction("reject", "Reject", `Keep ${givenName} (R)`);
  if (sample.verdict === "out_of_set") {
    const accept = createAction("accept", "Accept: leave out", "Leave the image out (A or X)");
    return [accept, reject, other];
  }
  const accept = createAction("accept", "Accept", `Relabel as ${classNames[sample.suggested]} (A)`);
  return [accept, reject, other, leaveOut];
}

/** Returns the `action` of the button that assigns `label`, and the `text` that the card shows. */
function describeDecision(sample, label) {
  const name = getAbbreviatedName(label);
  if (label === sample.given) return { action: "reject", text: `Kept as ${name}` };
  const text = label === LEFT_OUT ? "Left out" : `Now ${name}`;
  if (label === getSuggestion(sample)) return { action: "accept", text };
  return { action: label === LEFT_OUT ? "leave-out" : "other", text };
}

/** `card` may also be the close look. */
function renderDecision(card) {
  const sample = getElementSample(card);
  const { decision } = sample;
  const label = decision && getDecidedLabel(decision);
  const { action, text } = decision ? describeDecision(sample, label) : {};
  card.classList.toggle("decided", Boolean(decision));
  card.classList.toggle("left-out", label === LEFT_OUT);
  for (const button of card.querySelectorAll(".actions button")) {
    button.ariaPressed = button.value === action;
  }
  const container = card.querySelector(".decision");
  if (!decision) {
    container.replaceChildren();
    return;
  }
  const title = "Remove this decision (Backspace)";
  container.replaceChildren(
    createSpan("wrapped", decision.reviewed ? text : `${text}, in bulk`),
    createButton("×", title, { value: "remove-decision", ariaLabel: title }),
  );
}
