// One site's panel. Its controls are created once, so that updates never disturb the focus or typed text.
import { createElement, getElement } from "./dom.js";
import { setChildren, setDisabled } from "./update.js";

const QUEUE_ROW_COUNT = 3;
const ACK_LABELS = { acked: "✓", missing: "wait", held: "held", early: "early" };
const DEFAULT_AMOUNTS = { deposit: "100", interest: "1%", transfer: "50", open: "0" };
const EXCLUSION_REASONS = {
  unresponsive: "it answers late",
  slow_disk: "its disk is slow",
  slow_application: "it applies slowly",
  lagging: "it lags",
  distant: "it is far away",
  hold_down: "it must keep pace a while longer",
};

/** Formats a decimal string. A Number would round a large balance. */
const formatDollars = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" }).format;

const isStale = (site) => site.down || site.unresponsive || site.fault === "freeze";

/** Returns the role's label and class, and a sentence about it. */
function describeRole(site, state) {
  if (site.fault === "wipe") return ["wiped", "bad", "Killed, and its files are deleted. Bring it back to refill it from the others."];
  if (site.fault === "kill") return ["dead", "bad", "Killed. This is its last report."];
  if (site.down) return ["dead", "bad", `The process has exited. This is its last report (${site.error}).`];
  if (site.fault === "freeze") return ["frozen", "bad", "The process is stopped. This is its last report."];
  if (site.unresponsive) return ["no answer", "bad", `The process does not answer. This is its last report. ${site.error}`];
  if (state.rule === "unordered") return ["unordered", "warning", "It has no clock, and waits for nobody."];
  const fault = { slow: `All it sends takes ${state.slowMillis} ms. `, "cut-off": "Cut off from the others. " }[site.fault] ?? "";
  if (site.waiting) return ["no view", "bad", fault + site.waiting];
  if (site.role === "member") return ["member", "", `${fault}Process ${site.pid}, in a view of sites ${site.members.join(", ")}.`];
  const reason = EXCLUSION_REASONS[site.excluded];
  return [site.role, "warning", `${fault}Nobody waits for it${reason ? `: ${reason}` : ""}.`];
}

function createBalance(account, site, state) {
  // Sites that have applied different numbers of commands are not yet comparable.
  const differs = state.rule === "unordered" && state.sites.some((other) => other.deliveryCount === site.deliveryCount &&
    other.accounts.find(({ name }) => name === account.name)?.balance !== account.balance);
  const dollars = formatDollars(account.balance);
  const balance = createElement("div", differs ? "differs" : "", createElement("dt", "", account.name), createElement("dd", dollars.length > 10 ? "long" : "", dollars));
  balance.title = account.name;
  return balance;
}

function createQueueRow(update, state) {
  const stamp = update && createElement("span", "stamp", update.timestamp);
  return createElement("tr", update?.isCommand ? "command" : "", createElement("td", "description", stamp, update?.description),
    state.sites.map(({ id }) => {
      const ack = update?.acks[id];
      return createElement("td", "", ack && createElement("span", `ack ${ack}`, ACK_LABELS[ack]));
    }));
}

function createDelivery(delivery, state) {
  const differs = state.sites.some((other) => other.recent.some(({ number, sender, description }) =>
    number === delivery.number && (sender !== delivery.sender || description !== delivery.description)));
  const row = createElement("li", differs ? "differs" : "",
    createElement("span", "number", delivery.number),
    createElement("b", `id site-${delivery.sender}`, delivery.sender),
    createElement("span", "description", delivery.description),
    delivery.refused && createElement("em", "", "refused"),
    delivery.timestamp && createElement("span", "stamp", delivery.timestamp));
  row.title = `${delivery.description}, sent at site ${delivery.sender}`;
  return row;
}

/** Sets the options of a list, and keeps its choice. */
function setOptions(select, names, defaultIndex) {
  if (names.length === 0 || JSON.stringify(names) === JSON.stringify([...select.options].map(({ value }) => value))) return;
  const chosen = names.includes(select.value) ? select.value : names[defaultIndex];
  select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
}

export class SitePanel {
  #element;
  #fields;

  /** @param {(path: string, body: object, progressText?: string) => void} sendRequest */
  constructor(site, sendRequest) {
    this.#element = getElement("site-template").content.firstElementChild.cloneNode(true);
    this.#element.id = `site-${site.id}`;
    this.#element.classList.add(`site-${site.id}`);
    this.#element.ariaLabel = site.name;
    this.#find(".id").textContent = site.id;
    this.#find(".name").textContent = site.name;

    const form = this.#find("form");
    this.#fields = form.elements;
    this.#fields.op.onchange = () => this.#showFields();
    form.onsubmit = (event) => {
      event.preventDefault();
      sendRequest("commands", { site: site.id, command: this.#readCommand() }, `Sent to ${site.name}…`);
    };
    for (const button of this.#findFaultButtons()) {
      button.onclick = () => sendRequest("faults", { site: site.id, fault: button.dataset.fault });
    }
    getElement("sites").append(this.#element);
  }

  #find(selector) { return this.#element.querySelector(selector); }

  #findFaultButtons() { return this.#element.querySelectorAll("[data-fault]"); }

  #showFields() {
    const { op, amount, account, to, newAccount } = this.#fields;
    amount.value = DEFAULT_AMOUNTS[op.value];
    amount.ariaLabel = op.value === "interest" ? "Rate" : "Amount";
    account.hidden = op.value === "open";
    newAccount.hidden = op.value !== "open";
    to.hidden = op.value !== "transfer";
  }

  #readCommand() {
    const { op, amount, account, to, newAccount } = this.#fields;
    return {
      op: op.value,
      account: account.hidden ? newAccount.value : account.value,
      to: to.hidden ? undefined : to.value,
      [op.value === "interest" ? "rate" : "amount"]: amount.value,
    };
  }

  render(site, state) {
    this.#element.classList.toggle("stale", isStale(site));
    this.#renderHeading(site, state);
    setChildren(this.#find(".balances"), site.accounts.map((account) => createBalance(account, site, state)));
    this.#renderQueue(site, state);
    setChildren(this.#find(".deliveries ol"), site.recent.map((delivery) => createDelivery(delivery, state)));
    this.#renderControls(site, state);
  }

  #renderHeading(site, state) {
    const [label, className, sentence] = describeRole(site, state);
    Object.assign(this.#find(".role"), { textContent: label, className: `role ${className}` });
    const acks = className ? "" : state.race?.acks[site.id];
    this.#find(".status").textContent = acks || sentence;
    this.#find(".status").classList.toggle("important", Boolean(acks || className));
    setChildren(this.#find(".clock"), site.role ? [createElement("small", "", site.role === "member" ? "clock " : "last seen "), createElement("span", "", site.clock)] : []);
  }

  #renderQueue(site, state) {
    const summary = site.queueLength || (site.role === "member" ? "empty" : "not in use");
    setChildren(this.#find("thead"), [createElement("tr", "",
      createElement("th", "", `Hold-back queue: ${summary}`),
      state.sites.map(({ id }) => createElement("th", "", `ack ${id}`)))]);
    setChildren(this.#find("tbody"), Array.from({ length: QUEUE_ROW_COUNT }, (_, index) => createQueueRow(site.queue[index], state)));
  }

  #renderControls(site, state) {
    const names = site.accounts.map(({ name }) => name);
    setOptions(this.#fields.account, names, 0);
    setOptions(this.#fields.to, names, 1);
    setDisabled(this.#find("form button"), state.busy || site.down);
    const isFaulty = site.fault !== "none" || site.down;
    for (const button of this.#findFaultButtons()) {
      const isRestore = button.dataset.fault === "none";
      setDisabled(button, state.busy || state.rule === "unordered" || isRestore && !isFaulty);
      if (isRestore) button.classList.toggle("primary", isFaulty);
      else button.ariaPressed = String(button.dataset.fault === site.fault);
    }
  }
}
