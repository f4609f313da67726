// Values that are derived from all samples, and are kept until other samples are loaded.

const SAMPLES_PER_TASK = 4000;

/** Returns a function that caches `compute()` until other samples are loaded. */
function memoizeBySamples(compute) {
  const results = new WeakMap();
  return () => {
    if (!results.has(dataset.samples)) results.set(dataset.samples, compute());
    return results.get(dataset.samples);
  };
}

/**
 * Returns a function for an index of the samples. It is built in short background tasks, so that
 * no key waits for it, and a call before that is finished builds the remainder.
 */
function createSampleIndex(createEmpty, addSample) {
  const getState = memoizeBySamples(() => ({ index: createEmpty(), count: 0 }));
  const extend = (addedCount) => {
    const state = getState();
    const stop = Math.min(state.count + addedCount, dataset.samples.length);
    while (state.count < stop) addSample(state.index, dataset.samples[state.count++]);
    return state;
  };
  const runTask = () => {
    if (extend(SAMPLES_PER_TASK).count < dataset.samples.length) setTimeout(runTask);
  };
  requestAnimationFrame(() => setTimeout(runTask));
  return () => extend(Infinity).index;
}

/** A key has a list of samples, because several rows may have one path. */
const getSamplesByKey = createSampleIndex(
  () => new Map(),
  (index, sample) => index.get(sample.key)?.push(sample) ?? index.set(sample.key, [sample]),
);
