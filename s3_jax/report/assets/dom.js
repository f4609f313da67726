// DOM helpers. Strings are always inserted as text nodes, never parsed as markup.

const TOAST_MILLISECONDS = 6000;
let toastTimer;

const getElement = (id) => document.getElementById(id);

/** Falsy `children` are skipped. */
function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const createDiv = (className, ...children) => createElement("div", { className }, ...children);
const createSpan = (className, ...children) => createElement("span", { className }, ...children);

function createButton(text, title, properties) {
  return createElement("button", { title, ...properties }, text);
}

function createMeter(fraction) {
  const fill = createDiv("fill");
  fill.style.width = formatPercent(fraction);
  return createDiv("meter", fill);
}

function showToast(message) {
  const toast = getElement("toast");
  // Showing the popover again puts it above any modal dialog that has opened since.
  toast.togglePopover(false);
  toast.togglePopover(true);
  toast.textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), TOAST_MILLISECONDS);
}

// A click on the backdrop closes a dialog.
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("click", ({ target, clientX, clientY }) => {
    const { left, right, top, bottom } = dialog.getBoundingClientRect();
    const isOutside = clientX < left || clientX > right || clientY < top || clientY > bottom;
    if (target === dialog && isOutside) dialog.requestClose();
  });
}
