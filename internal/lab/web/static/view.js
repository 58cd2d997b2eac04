// Draws a run at one position. A control says in a data attribute what it does, and app.js handles it.

import { drawDiagram } from "./diagram.js";
import { createElement, getElement, setOptionalText } from "./dom.js";

/** @import { AckStatus, Choice, EventText, Frame, ProcessState, Rule, Run, TraceEvent } from "./types.js" */

/**
 * @param {Run} run
 * @param {number} position
 * @param {Rule["clauses"]} clauses
 */
export function drawStep(run, position, clauses) {
  const frame = run.frames[position];
  const lastPosition = run.frames.length - 1;
  const events = run.trace.events.map((event, i) => ({ ...event, ...run.eventTexts[i] })).filter((event) => event.step === position);
  const isFocusReplaced = document.activeElement?.closest("#choices, #processes");

  getElement("position").textContent = `${position} of ${lastPosition}`;
  Object.assign(getElement("slider"), { max: lastPosition, value: position });
  for (const id of ["first", "back"]) getElement(id).ariaDisabled = String(position === 0);
  for (const id of ["next", "last"]) getElement(id).ariaDisabled = String(position === lastPosition);
  setOptionalText("step-summary", run.stepTexts[position - 1]);
  setOptionalText("refusal", frame.refusal);
  drawOutcome(run, frame, position === lastPosition);
  drawEvents(events);
  drawChoices(frame.choices, run.trace.schedule[position]);
  drawClauses(clauses, events);
  getElement("processes").style.setProperty("--member-count", frame.members.length);
  getElement("processes").replaceChildren(
    ...frame.processes.map((process) => createProcessCard(process, frame.members, events.some((event) => event.process === process.id))));
  drawDiagram(frame, position);
  if (isFocusReplaced) (getElement("choices").querySelector("button:enabled") ?? getElement("next")).focus({ preventScroll: true });
}

/**
 * @param {Run} run
 * @param {Frame} frame
 * @param {boolean} isLastStep
 */
function drawOutcome({ trace: { outcome } }, frame, isLastStep) {
  const isAgreed = outcome.verdict === "agreed";
  const banner = getElement("outcome");
  banner.hidden = !isLastStep && !frame.diverged;
  banner.className = `banner ${isAgreed ? "good" : "bad"}`;
  banner.replaceChildren(createElement("b", "", isAgreed ? "✓" : "✕"), frame.diverged ?? outcome.summary);
}

/** @param {(TraceEvent & EventText)[]} events */
function drawEvents(events) {
  const items = events.map((event) =>
    createElement("li", "",
      createElement("b", event.clockLabel ? "pill" : `mark ${event.kind.replace(" ", "-")}`, event.clockLabel),
      createElement("div", "", createElement("strong", "", `P${event.process}: ${event.text}`), " ", createElement("span", "", event.details.join(" · ")))));
  getElement("step-events").replaceChildren(
    items.length ? createElement("ol", "", items) : createElement("p", "quiet", "Nothing yet. Press Step, or choose the first step yourself."));
}

/**
 * @param {Choice[]} choices
 * @param {string | undefined} plannedStep
 */
function drawChoices(choices, plannedStep) {
  const choicesWithKeys = choices.filter((choice) => !choice.blocked).slice(0, 9);
  const buttons = choices.map((choice) => {
    const isPlanned = choice.step === plannedStep;
    const key = String(choicesWithKeys.indexOf(choice) + 1 || "");
    const button = createElement("button", isPlanned ? "planned" : "",
      createElement("kbd", "", key || "·"),
      createElement("span", "", choice.text, choice.blocked && createElement("small", "", choice.blocked)),
      isPlanned && createElement("em", "", "next"));
    button.disabled = Boolean(choice.blocked);
    Object.assign(button.dataset, { key, step: choice.step });
    return button;
  });
  const container = getElement("choices");
  container.replaceChildren(...buttons);
  if (!buttons.length) container.append(createElement("p", "quiet", "No message is on its way. Issue an update, or step back and choose differently."));
  const planned = container.querySelector(".planned");
  if (planned) container.scrollTop = planned.offsetTop + planned.offsetHeight + 5 - container.clientHeight;
}

/**
 * @param {Rule["clauses"]} clauses
 * @param {TraceEvent[]} events
 */
function drawClauses(clauses, events) {
  const usedLabels = events.flatMap((event) => event.acks ?? []).map((ack) => ack.condition);
  getElement("ack-rule").hidden = !clauses.length;
  getElement("clauses").replaceChildren(...clauses.map(({ label, text }) =>
    createElement("div", usedLabels.includes(label) ? "used" : "", createElement("dt", "", label), " ", createElement("dd", "", text))));
}

/** @type {Record<AckStatus, {symbol: string, description: string}>} */
const ackLabels = {
  acked: { symbol: "✓", description: "acked" },
  held: { symbol: "held", description: "held back" },
  early: { symbol: "early", description: "post-dated, and does not count yet" },
  missing: { symbol: "–", description: "no ack yet" },
};

/**
 * @param {AckStatus} status
 * @param {string | false | undefined} condition Why the process itself acked.
 */
function createAckCell(status, condition) {
  const { symbol, description } = ackLabels[status];
  const icon = Object.assign(createElement("span", `ack ${status}`, symbol), { title: description, role: "img", ariaLabel: description });
  return createElement("td", "", icon, status === "acked" && condition && createElement("small", "", condition));
}

/**
 * @param {ProcessState} process
 * @param {number[]} members
 */
function createQueueTable(process, members) {
  if (process.upstream) return createElement("p", "empty", "A follower has no queue, and sends no acks.");
  if (!process.queue.length) return createElement("p", "empty", "The hold-back queue is empty.");
  const columns = members.includes(process.id) ? members : [];
  const rows = process.queue.map((entry) =>
    createElement("tr", "",
      createElement("th", "", createElement("b", "name", entry.name), " ", createElement("span", "stamp", entry.timestamp)),
      columns.map((id, i) => createAckCell(entry.acks[i], id === process.id && entry.own))));
  const header = createElement("tr", "",
    createElement("th", "", columns.length ? "Queue, acks:" : "Queue"), columns.map((id) => createElement("th", "", `P${id}`)));
  return createElement("table", "", createElement("thead", "", header), createElement("tbody", "", rows));
}

/**
 * @param {string} className
 * @param {string} label
 * @param {{step: string} | {issueAt: string}} data
 */
function createActionButton(className, label, data) {
  const button = createElement("button", className, label);
  Object.assign(button.dataset, data);
  return button;
}

/**
 * @param {ProcessState} process
 * @param {number[]} members
 * @param {boolean} isActive Whether the process acted in this step.
 */
function createProcessCard(process, members, isActive) {
  const id = `P${process.id}`;
  /** @type {(label: string, value: string | number | Node[]) => HTMLElement} */
  const createField = (label, value) => createElement("div", label.toLowerCase(), createElement("dt", "", label), createElement("dd", "", value));
  const role = process.crashed ? "✕ crashed" : process.upstream && `follows P${process.upstream}`;
  const card = createElement("article", "panel process",
    createElement("h2", "", createElement("b", "", id), process.name, role && createElement("em", "", role)),
    createElement("dl", "",
      createField("Clock", process.clock),
      process.balance && createField("Balance", process.balance),
      createField("Delivered", process.delivered.length ? process.delivered.map((name) => createElement("b", "chip", name)) : "–")),
    createElement("div", "queue", createQueueTable(process, members)),
    process.waiting && createElement("p", "waiting", process.waiting),
    !process.crashed && createElement("footer", "",
      createActionButton("issue", "Issue an update", { issueAt: id }),
      createActionButton("crash", "Crash", { step: `crash ${id}` }),
      process.canExclude && createActionButton("exclude", "Exclude", { step: `exclude ${id}` })));
  card.id = id;
  card.classList.toggle("active", isActive);
  card.classList.toggle("crashed", Boolean(process.crashed));
  return card;
}
