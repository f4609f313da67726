// Numbers as display text.

const formatNumber = new Intl.NumberFormat("en").format;
const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
