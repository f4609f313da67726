// The data that page.py embeds. As in Python, a label is an index into `classNames`.

const getEmbeddedText = (id) => document.getElementById(id).textContent;
const summary = JSON.parse(getEmbeddedText("summary-data"));
const gallery = JSON.parse(getEmbeddedText("gallery-data"));

const LEFT_OUT = -1; // the label of a sample whose label cell is empty
const classNames = summary.classNames;
const labelsByCell = new Map(summary.classCells.map((cell, label) => [cell, label]));

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const countVerdict = (verdict) => sum(summary.classCounts[verdict]);
const totalFlaggedCount = summary.auditedCount - countVerdict("ok");

function countMatches(items, predicate) {
  let count = 0;
  for (const item of items) if (predicate(item)) count++;
  return count;
}
