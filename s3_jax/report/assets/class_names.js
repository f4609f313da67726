// Class names for display. An abbreviation keeps the parts in which a name differs from the others.

const SHORT_NAME_LENGTH = 18;
const LONG_NAME_LENGTH = 48;
const MAX_WORD_PREFIX_LENGTH = 6;
const abbreviationsByLength = new Map();

const getClassName = (label) => classNames[label] ?? "no label";

/** For each of `names`, an array of characters, the offsets at which their trie branches. */
function findBranchOffsets(names) {
  const root = new Map();
  const paths = names.map((characters) => {
    let node = root;
    return [...characters, ""].map((character) => {
      const parent = node;
      if (!parent.has(character)) parent.set(character, new Map());
      node = parent.get(character);
      return parent;
    });
  });
  return paths.map((path) => [...path.keys()].filter((offset) => path[offset].size > 1));
}

/** Keeps the start and each branch, and extends these until `maxLength` characters are kept. */
function abbreviateName(characters, branchOffsets, maxLength) {
  if (characters.length <= maxLength) return characters.join("");
  const anchors = [0, ...branchOffsets].map((offset) => Math.min(offset, characters.length - 1));
  const keptOffsets = new Set(anchors);
  const keepOffset = (offset) => {
    if (keptOffsets.size < maxLength - 2 && offset in characters) keptOffsets.add(offset);
  };
  for (const anchor of anchors) {
    const minOffset = Math.max(anchor - MAX_WORD_PREFIX_LENGTH, 0);
    for (let offset = anchor - 1; offset >= minOffset; offset--) {
      if (!/[\p{L}\p{N}]/u.test(characters[offset])) break;
      keepOffset(offset);
    }
  }
  for (let distance = 1; distance < maxLength; distance++) {
    for (const anchor of anchors) keepOffset(anchor + distance);
  }
  const parts = characters.map((character, offset) => {
    if (keptOffsets.has(offset)) return character;
    return keptOffsets.has(offset - 1) ? "…" : "";
  });
  return parts.join("");
}

/** Abbreviations that would still be equal get their class index. */
function abbreviateClassNames(maxLength) {
  if (classNames.every((name) => name.length <= maxLength)) return classNames;
  const names = classNames.map((name) => [...name]);
  const texts = findBranchOffsets(names).map((offsets, label) =>
    abbreviateName(names[label], offsets, maxLength),
  );
  const groups = Map.groupBy(texts, (text) => text);
  return texts.map((text, label) => (groups.get(text).length > 1 ? `${text} #${label}` : text));
}

function getAbbreviatedName(label, maxLength = LONG_NAME_LENGTH) {
  if (!abbreviationsByLength.has(maxLength)) {
    abbreviationsByLength.set(maxLength, abbreviateClassNames(maxLength));
  }
  return abbreviationsByLength.get(maxLength)[label] ?? getClassName(label);
}

/** A span with the abbreviated name, and the full name as its tooltip. */
function createClassName(className, label, maxLength) {
  const properties = { className: `wrapped ${className}`, title: getClassName(label) };
  const words = getAbbreviatedName(label, maxLength).split(/(?<=_)(?!_)/);
  const children = words.flatMap((word, index) => [index > 0 && createElement("wbr"), word]);
  return createElement("span", properties, ...children);
}

function addClassOptions(select) {
  select.append(...classNames.map((_, label) => new Option(getAbbreviatedName(label), label)));
}
