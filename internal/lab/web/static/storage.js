// Keeps the student's runs and unfinished edit in localStorage. If the browser refuses
// storage, they are kept in memory until the page closes.

/** @typedef {{id: string, title: string, token: string, resetToken: string, savedAt: number}} SavedRun */

/** The most runs that are kept. The least recently changed one is dropped first. */
const maxSavedRuns = 50;

/** @type {Map<string, string>} Values that localStorage refused. */
const unstoredValues = new Map();

/**
 * @param {string} key
 * @returns {string}
 */
function readValue(key) {
  try {
    return unstoredValues.get(key) ?? localStorage.getItem(`tomcast-lab:${key}`) ?? "";
  } catch {
    return "";
  }
}

/**
 * @param {string} key
 * @param {string} value
 */
function writeValue(key, value) {
  try {
    localStorage.setItem(`tomcast-lab:${key}`, value);
    unstoredValues.delete(key);
  } catch {
    unstoredValues.set(key, value);
  }
}

/** @returns {SavedRun[]} Most recently changed first. */
export function listSavedRuns() {
  try {
    return JSON.parse(readValue("runs") || "[]").filter((/** @type {SavedRun} */ saved) => saved?.token);
  } catch {
    return []; // the stored value is corrupt
  }
}

/** @param {SavedRun} run Replaces any saved run with the same ID or token. */
export function saveRun(run) {
  const others = listSavedRuns().filter((saved) => saved.id !== run.id && saved.token !== run.token);
  writeValue("runs", JSON.stringify([run, ...others].slice(0, maxSavedRuns)));
}

/** @returns {string} The unfinished text of the editor, or "". */
export const readDraft = () => readValue("draft");

/** @param {string} text */
export const writeDraft = (text) => writeValue("draft", text);
