// Line charts of a training run's metrics by epoch.

const CHARTS = [
  {
    title: "Accuracy",
    formatValue: formatPercent,
    series: {
      test_accuracy: "test",
      label_accuracy: "working labels",
      selection_f1: "selection F1",
    },
  },
  {
    title: "Loss",
    formatValue: (value) => value.toFixed(2),
    series: { loss: "total", cross_entropy_loss: "cross-entropy", consistency_loss: "consistency" },
  },
  {
    title: "Samples",
    formatValue: (value) => formatNumber(Math.round(value)),
    series: { selected: "selected", relabelled: "relabelled" },
  },
];
const METRIC_DESCRIPTIONS = {
  test_accuracy: "accuracy on images that were not trained on, by their labels",
  label_accuracy: "the fraction of the labels in use, after relabelling, that are correct",
  selection_f1: "how well the selected samples match those whose working label is correct",
  loss: "what training minimizes, as a mean over the epoch's steps",
  cross_entropy_loss: "the error of the predictions against the training targets",
  consistency_loss: "the disagreement between two augmented views of one image",
  selected: "training images whose working label is trusted in this epoch",
  relabelled: "training images whose working label is not the given one",
};
const PLOT = { width: 360, height: 170, left: 54, right: 352, top: 10, bottom: 146 };

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function createSvgText(x, y, anchor, text) {
  return createSvgElement("text", { x, y, "text-anchor": anchor }, text);
}

/** Returns the `min` and `max` of `values`, and `project`, which maps them to `start` and `end`. */
function createLinearScale(values, start, end) {
  const min = Math.min(...values);
  const max = Math.max(...values);
  const normalize = (value) => (max > min ? (value - min) / (max - min) : 0.5);
  return { min, max, project: (value) => start + (end - start) * normalize(value) };
}

function createAxes(xScale, yScale, formatValue) {
  const elements = [];
  for (const value of new Set([yScale.min, (yScale.min + yScale.max) / 2, yScale.max])) {
    const y = yScale.project(value);
    elements.push(
      createSvgElement("line", { x1: PLOT.left, x2: PLOT.right, y1: y, y2: y }),
      createSvgText(PLOT.left - 6, y + 4, "end", formatValue(value)),
    );
  }
  const { min: firstEpoch, max: lastEpoch } = xScale;
  const labelY = PLOT.height - 4;
  if (firstEpoch < lastEpoch) {
    elements.push(createSvgText(xScale.project(firstEpoch), labelY, "start", String(firstEpoch)));
  }
  elements.push(createSvgText(xScale.project(lastEpoch), labelY, "end", `epoch ${lastEpoch}`));
  return elements;
}

function createCurve({ name, className, points }, xScale, yScale, formatValue) {
  const coordinates = [];
  const markers = [];
  for (const [epoch, value] of points) {
    const x = xScale.project(epoch);
    const y = yScale.project(value);
    const tooltip = createSvgElement("title", {}, `${name}, epoch ${epoch}: ${formatValue(value)}`);
    coordinates.push(`${x},${y}`);
    markers.push(createSvgElement("circle", { cx: x, cy: y, r: 3 }, tooltip));
  }
  const polyline = createSvgElement("polyline", { points: coordinates.join(" ") });
  return createSvgElement("g", { class: className }, polyline, ...markers);
}

/** Returns null if the run logged none of the metrics in `series`. */
function createChart({ title, formatValue, series }) {
  const curves = Object.entries(series)
    .map(([metric, name], index) => ({
      name,
      description: METRIC_DESCRIPTIONS[metric],
      className: `series-${index}`,
      points: summary.curves[metric],
    }))
    .filter((curve) => curve.points);
  if (!curves.length) return null;

  const points = curves.flatMap((curve) => curve.points);
  const epochs = points.map(([epoch]) => epoch);
  const values = points.map(([, value]) => value);
  const xScale = createLinearScale(epochs, PLOT.left, PLOT.right);
  const yScale = createLinearScale(values, PLOT.bottom, PLOT.top);
  const plot = createSvgElement(
    "svg",
    { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": title },
    ...createAxes(xScale, yScale, formatValue),
    ...curves.map((curve) => createCurve(curve, xScale, yScale, formatValue)),
  );

  const legend = createElement("dl", { className: "legend" });
  for (const curve of curves) {
    const [, lastValue] = curve.points.at(-1);
    const valueElement = createElement("b", {}, formatValue(lastValue));
    legend.append(
      createElement("dt", { className: curve.className }, `${curve.name} `, valueElement),
      createElement("dd", { className: "muted" }, curve.description),
    );
  }
  return createDiv("panel", createElement("h3", {}, title), plot, legend);
}

getElement("curves").append(...CHARTS.map(createChart).filter(Boolean));
getElement("curves").hidden = !getElement("curves").children.length;
