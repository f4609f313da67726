// The decisions in localStorage, which all local pages share. Each sample key has an item of its
// own, so that two tabs do not overwrite each other's.

const STORAGE_PREFIX = `s3-jax-2/${summary.identity}/`;
// Pages without content hashes store one {from, to, reviewed} here. They may still be in use, so
// these items are only read.
const UNVERIFIED_PREFIX = `s3-jax/${summary.identity}/`;

const storedDecisions = new Map(); // sample key -> list of decisions
const unverifiedDecisions = new Map(); // sample key -> decision
const decisionListeners = [];
const NOTIFICATION_DELAY_MILLISECONDS = 20;
let notificationTimer;
const changedKeys = new Set(); // since the listeners were last called

function notifyListeners() {
  for (const listener of decisionListeners) listener(changedKeys);
  changedKeys.clear();
}

function setOrDelete(map, key, value) {
  changedKeys.add(key);
  if (value) map.set(key, value);
  else map.delete(key);
}

/** `changes` maps a sample key to its list of decisions, or to undefined to remove its item. */
function storeChanges(changes) {
  for (const [key, decisions] of changes) setOrDelete(storedDecisions, key, decisions);
  accessStorage((storage) => {
    for (const [key, decisions] of changes) {
      if (decisions) storage.setItem(STORAGE_PREFIX + key, JSON.stringify(decisions));
      else storage.removeItem(STORAGE_PREFIX + key);
    }
  });
  notifyListeners();
}

function loadItem(name, text) {
  for (const [prefix, map] of [
    [STORAGE_PREFIX, storedDecisions],
    [UNVERIFIED_PREFIX, unverifiedDecisions],
  ]) {
    if (name?.startsWith(prefix)) setOrDelete(map, name.slice(prefix.length), JSON.parse(text));
  }
}

function loadAllItems() {
  accessStorage((storage) => {
    for (const map of [storedDecisions, unverifiedDecisions]) {
      for (const key of map.keys()) setOrDelete(map, key, undefined);
    }
    for (const [name, text] of Object.entries(storage)) loadItem(name, text);
  });
}

/** Reading `localStorage` throws in a sandboxed frame, and any write may exceed the quota. */
function accessStorage(callback) {
  try {
    callback(window.localStorage);
  } catch {
    getElement("storage-warning").hidden = false;
  }
}

loadAllItems();

addEventListener("storage", ({ key, newValue }) => {
  loadItem(key, newValue);
  // A bulk action in another tab fires one event for each sample.
  clearTimeout(notificationTimer);
  notificationTimer = setTimeout(notifyListeners, NOTIFICATION_DELAY_MILLISECONDS);
});

// A page in the back/forward cache misses storage events. After a failed write, memory has
// decisions that storage lacks.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted || !getElement("storage-warning").hidden) return;
  loadAllItems();
  notifyListeners();
});
