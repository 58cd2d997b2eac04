// Owns the page's state: the run, the position in it, playback, the search and the
// browser history. The algorithm runs in Go, behind backend.js.

import { fetchMenu, fetchRun } from "./backend.js";
import { loadDiagram } from "./diagram.js";
import { getElement } from "./dom.js";
import { listSavedRuns, saveRun } from "./storage.js";
import { drawStep } from "./view.js";

/** @import { Menu, Progress, Request, Run } from "./types.js" */

/**
 * A sequence of changes to one scenario. Its latest run is one entry of "Your runs".
 * @typedef {{id: string, resetToken: string}} Branch
 */

const playbackIntervalMs = 1400;
const urlUpdateDelayMs = 200;

/** @type {Menu} */
let menu;
/** @type {Run} */
export let run;
/** The number of steps that are shown. */
export let position = 0;
/** @type {Branch} */
let branch;
/** @type {number | undefined} */
let playbackTimer;
/** @type {number | undefined} */
let urlTimer;
/** @type {AbortController | undefined} Set while a search is running. */
let searchController;
let lastAction = Promise.resolve();

/**
 * Runs an action after those already queued, so that a key pressed while a run is
 * loading applies to that run. An error is shown, and leaves the run as it was.
 * @param {() => void | Promise<void>} action
 * @param {(message: string) => void} [showError]
 */
export function enqueueAction(action, showError = (message) => showNotice(message, "bad")) {
  document.body.ariaBusy = "true";
  const queued = lastAction.then(action).catch((error) => showError(error.message)).then(() => {
    if (lastAction === queued) document.body.ariaBusy = "false";
  });
  lastAction = queued;
}

/**
 * @param {string} [text] Empty to hide the notice.
 * @param {"info" | "bad"} [kind]
 */
export function showNotice(text = "", kind = "info") {
  getElement("notice-text").textContent = text;
  Object.assign(getElement("notice"), { hidden: !text, className: `banner ${kind}` });
}

// Loading and changing the run

/** @param {string} resetToken */
const createBranch = (resetToken) => ({ id: crypto.getRandomValues(new Uint32Array(2)).join("-"), resetToken });

/**
 * @param {Run} nextRun
 * @param {Branch} nextBranch
 */
function showRun(nextRun, nextBranch) {
  searchController?.abort(); // its result would be about the previous run
  pausePlayback();
  run = nextRun;
  branch = nextBranch;
  getElement("title").textContent = run.trace.title || "Your scenario";
  getElement("about").textContent = run.trace.about ?? "";
  drawLists();
  showNotice(run.notice);
  loadDiagram(run.interactiveSVG);
  showPosition(run.position);
}

/**
 * Shows a new run, saves it, and adds a history entry so that Back undoes the change.
 * @param {Run} nextRun
 * @param {Branch} nextBranch
 */
function commitRun(nextRun, nextBranch) {
  updateURL();
  const isChanged = nextRun.token !== run.token;
  saveUnlessBuiltin(nextRun, nextBranch);
  showRun(nextRun, nextBranch);
  if (isChanged) history.pushState(branch, "", getShareLink());
}

/**
 * @param {Run} savedRun
 * @param {Branch} savedBranch
 */
function saveUnlessBuiltin({ builtin, token, trace }, savedBranch) {
  if (!builtin) saveRun({ ...savedBranch, token, title: trace.title || "Untitled", savedAt: Date.now() });
}

/** Sets the three lists to the current run. */
export function drawLists() {
  const savedRuns = listSavedRuns();
  const formatTime = new Intl.DateTimeFormat(undefined, { dateStyle: "short", timeStyle: "short" }).format;
  getElement("saved-runs").replaceChildren(...savedRuns.map((saved) => new Option(`${saved.title} · ${formatTime(saved.savedAt)}`, `saved:${saved.id}`)));
  getElement("saved-runs").hidden = !savedRuns.length;
  const current = savedRuns.find((saved) => saved.token === run.token);
  getElement("scenario").value = run.builtin || (current ? `saved:${current.id}` : "");
  getElement("rule").value = run.rule;
  getElement("links").value = run.links;
}

/** @param {Request} request Loads a scenario, which becomes the one that Reset restores. */
export async function openScenario(request) {
  const nextRun = await fetchRun(request);
  commitRun(nextRun, createBranch(nextRun.token));
}

/** @param {string} value An option of the scenario list. */
export async function openListedScenario(value) {
  const saved = listSavedRuns().find(({ id }) => value === `saved:${id}`);
  if (!saved) return openScenario({ builtin: value });
  // A new branch, so that further changes leave the saved run as it is.
  commitRun(await fetchRun({ token: saved.token }), createBranch(saved.resetToken));
}

export const resetScenario = () => openScenario({ token: branch.resetToken });

/** @param {Request} change Applied at the current position. */
export async function changeRun(change) {
  pausePlayback();
  const nextRun = await fetchRun({ token: run.token, position, ...change });
  // The first change starts a branch, so that the scenario as loaded stays saved.
  commitRun(nextRun, run.token === branch.resetToken ? createBranch(branch.resetToken) : branch);
}

/** @param {string} step In the syntax of a schedule. */
export async function takeStep(step) {
  if (step === run.trace.schedule[position]) seekTo(position + 1);
  else await changeRun({ step });
}

// Links and history

/** @returns {string} */
export const getShareLink = () => new URL(`#run=${run.token}&step=${position}`, location.href).href;

/**
 * @param {string} link
 * @returns {Request}
 */
export function parseShareLink(link) {
  const params = new URLSearchParams(link.split("#")[1]);
  return { token: params.get("run")?.trim() ?? "", position: Math.max(0, Math.min(parseInt(params.get("step") ?? "") || 0, 1e6)) };
}

function updateURL() {
  clearTimeout(urlTimer);
  history.replaceState(branch, "", getShareLink());
}

/** Shows the run in the address bar, when the page opens and after Back or Forward. */
export function loadFromURL() {
  pausePlayback();
  clearTimeout(urlTimer);
  const { href, hash } = location;
  /** @type {Branch | null} */
  const entryBranch = history.state;
  enqueueAction(async () => {
    try {
      const nextRun = await fetchRun(hash ? parseShareLink(href) : { builtin: "two-sites" });
      // A new branch, so that changes after Back leave the later run saved.
      const nextBranch = createBranch(entryBranch?.resetToken ?? nextRun.token);
      if (!entryBranch) saveUnlessBuiltin(nextRun, nextBranch);
      showRun(nextRun, nextBranch);
    } catch (error) {
      if (!run) {
        const fallback = await fetchRun({ builtin: "two-sites" });
        showRun(fallback, createBranch(fallback.token));
      }
      throw error;
    }
  });
}

export function startSession() {
  enqueueAction(async () => {
    menu = await fetchMenu();
    /** @type {(items: {name: string, title: string}[]) => HTMLOptionElement[]} */
    const createOptions = (items) => items.map(({ name, title }) => new Option(`${name} · ${title}`, name));
    getElement("builtin-scenarios").append(...createOptions(menu.scenarios));
    getElement("rule").append(...createOptions(menu.rules));
  });
  loadFromURL();
}

// Playback

/** @param {number} target Clamped to the length of the run. */
function showPosition(target) {
  position = Math.max(0, Math.min(target, run.frames.length - 1));
  if (position === run.frames.length - 1) pausePlayback();
  drawStep(run, position, menu.rules.find((rule) => rule.name === run.rule)?.clauses ?? []);
  // Browsers limit how often the URL may change, and a held key repeats faster than that.
  clearTimeout(urlTimer);
  urlTimer = setTimeout(updateURL, urlUpdateDelayMs);
}

/** @param {number} target */
export function seekTo(target) {
  pausePlayback();
  showPosition(target);
}

export function pausePlayback() {
  clearInterval(playbackTimer);
  playbackTimer = undefined;
  getElement("play").textContent = "Play";
}

export function togglePlayback() {
  if (playbackTimer) return pausePlayback();
  playbackTimer = setInterval(() => showPosition(position + 1), playbackIntervalMs);
  getElement("play").textContent = "Pause";
  showPosition(position === run.frames.length - 1 ? 0 : position + 1);
}

// Search

/** @param {Progress} progress */
function drawProgress({ states, maxStates }) {
  getElement("search-text").textContent = `Searched ${states.toLocaleString("en")} of at most ${maxStates.toLocaleString("en")} states`;
  Object.assign(getElement("search-progress"), { max: maxStates, value: states });
}

/** @param {AbortController | undefined} controller */
function setSearchController(controller) {
  searchController = controller;
  if (!controller && document.activeElement === getElement("cancel-search")) getElement("explore").focus();
  getElement("search").hidden = !controller;
  getElement("explore").ariaDisabled = String(Boolean(controller));
}

/** Starts a search unless one is running. It does not block the action queue, so the student can keep stepping. */
export function startSearch() {
  if (searchController) return;
  const controller = new AbortController();
  const { signal } = controller;
  signal.addEventListener("abort", () => setSearchController(undefined));
  setSearchController(controller);
  showNotice();
  getElement("search-text").textContent = "Searching…";
  getElement("search-progress").value = 0;

  const result = fetchRun({ token: run.token, search: true }, { signal, onProgress: drawProgress });
  const showResult = () => enqueueAction(async () => {
    if (signal.aborted) return;
    setSearchController(undefined);
    const nextRun = await result;
    if (nextRun.token === run.token) showNotice(nextRun.notice);
    else commitRun(nextRun, createBranch(branch.resetToken)); // a new branch, so the student's own steps stay saved
  });
  result.then(showResult, showResult);
}

export function cancelSearch() {
  if (!searchController) return;
  searchController.abort();
  showNotice("The search was canceled, so it says nothing about this scenario.");
}
