// Connects the page to the server. The server sends its whole state (State in state.go) at each
// change, and the page keeps only the latest.
import { drawChart } from "./chart.js";
import { createElement, getElement } from "./dom.js";
import { setDisabled, setChildren } from "./update.js";
import { SitePanel } from "./site.js";

/** The server sends a state at least every second. */
const IDLE_TIMEOUT_MS = 4000;

const RULE_DESCRIPTIONS = {
  default: "Post-dated acks, default timeout",
  held: "Held acks, as lectured. A fault returns to the default rule.",
  unordered: "Ordering is off: each site applies updates as they arrive.",
};

/** @type {Map<number, SitePanel>} */
const panels = new Map();
let state;
/** @type {EventSource} */
let events;
let idleTimer = 0;
let requestCount = 0;

function showNotice(text, className = "") {
  Object.assign(getElement("notice"), { textContent: text.charAt(0).toUpperCase() + text.slice(1), className });
}

/** Posts a request, and shows its reply unless a later request has been made and this one succeeded. */
async function sendRequest(path, body, progressText = "") {
  const requestNumber = ++requestCount;
  showNotice(progressText);
  try {
    const response = await fetch(`api/${path}`, { method: "POST", body: JSON.stringify(body) });
    const reply = await response.json();
    if (!response.ok || reply.refused) showNotice(reply.message ?? reply.error.message, "bad");
    else if (requestNumber === requestCount) showNotice(reply.message ?? "", reply.message ? "good" : "");
  } catch {
    showNotice("The demo's server did not answer this request.", "bad");
  }
}

function listSteps() {
  if (state.race) return state.race.steps;
  if (state.busy) return ["Starting three new processes…"];
  if (state.rule === "unordered") return ["Nothing orders the updates now.", "Race two updates, or turn ordering on."];
  return ["Each site is a real process with its own copy of the bank.", "Send a command at any site, race two updates, or break a site."];
}

/** Shows the three conditions in the chart's place during a race with held acks, and marks those used. */
function renderAckRule() {
  getElement("ack-rule").hidden = state.rule !== "held" || !state.race;
  const acks = Object.values(state.race?.acks ?? {}).join();
  for (const item of getElement("ack-rule").querySelectorAll("li")) item.classList.toggle("used", acks.includes(item.dataset.condition));
}

function render() {
  document.body.classList.toggle("racing", Boolean(state.race));
  getElement("rule").textContent = RULE_DESCRIPTIONS[state.rule];
  getElement("ordering").ariaChecked = String(state.rule !== "unordered");
  for (const id of ["race", "ordering", "reset"]) setDisabled(getElement(id), state.busy);
  getElement("steps").className = `banner ${{ agree: "good", disagree: "bad" }[state.race?.verdict] ?? "info"}`;
  setChildren(getElement("steps"), listSteps().map((step) => createElement("li", "", step)));
  for (const site of state.sites) {
    if (!panels.has(site.id)) panels.set(site.id, new SitePanel(site, sendRequest));
    panels.get(site.id).render(site, state);
  }
  renderAckRule();
  getElement("latency").hidden = !getElement("ack-rule").hidden || state.rule === "unordered";
  if (!getElement("latency").hidden) drawChart(state);
  document.body.ariaBusy = "false";
}

function setConnected(isConnected) {
  document.body.classList.toggle("disconnected", !isConnected);
  getElement("disconnected").hidden = isConnected;
}

function restartIdleTimer() {
  clearTimeout(idleTimer);
  idleTimer = setTimeout(() => {
    setConnected(false);
    connect();
  }, IDLE_TIMEOUT_MS);
}

function connect() {
  events?.close();
  events = new EventSource("api/events");
  events.onerror = () => setConnected(false);
  events.onmessage = (event) => {
    state = JSON.parse(event.data);
    restartIdleTimer();
    setConnected(true);
    render();
  };
  restartIdleTimer();
}

// A browser allows six connections to a server, so hidden tabs give theirs up.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) return connect();
  events.close();
  clearTimeout(idleTimer);
});

getElement("race").onclick = () => sendRequest("race", { ordered: state?.rule !== "unordered" });
getElement("ordering").onclick = () => state?.rule === "unordered" ? sendRequest("ordering", {}) : sendRequest("race", { ordered: false });
getElement("reset").onclick = () => sendRequest("reset", {});
connect();
