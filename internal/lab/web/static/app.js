// Connects the page's controls and keys to the session.

import { pinProcessNames } from "./diagram.js";
import { openEditDialog, openIssueDialog, openShareDialog, setUpDialogs } from "./dialogs.js";
import { getElement } from "./dom.js";
import * as session from "./session.js";

/** @param {() => void | Promise<void>} action Skipped if no run could be loaded, so that the load error stays visible. */
const enqueueAction = (action) => session.enqueueAction(() => (session.run ? action() : undefined));

/** @type {Record<string, () => void | Promise<void>>} By the ID of the button. */
const buttonActions = {
  first: () => session.seekTo(0),
  back: () => session.seekTo(session.position - 1),
  next: () => session.seekTo(session.position + 1),
  last: () => session.seekTo(Infinity),
  play: session.togglePlayback,
  reset: session.resetScenario,
  explore: session.startSearch,
  edit: openEditDialog,
  share: openShareDialog,
};

/** @type {Record<string, (value: string) => Promise<void>>} By the ID of the list. */
const listActions = {
  scenario: session.openListedScenario,
  rule: (rule) => session.changeRun({ rule }),
  links: (links) => session.changeRun({ links }),
};

/** @type {Record<string, string>} The ID of the button that each key presses. */
const keyBindings = { ArrowLeft: "back", ArrowRight: "next", Home: "first", End: "last", p: "play", P: "play" };

/** @param {MouseEvent} event */
function ignoreRepeatedClick(event) {
  // The first click of a double click redraws the page, so the second would hit another
  // control. The playback buttons stay where they are, and are meant to be clicked quickly.
  if (event.detail > 1 && !(/** @type {Element} */ (event.target).closest(".transport, input, textarea, select"))) {
    event.preventDefault();
    event.stopPropagation();
  }
}

/** @param {MouseEvent} event */
function handleStepClick(event) {
  /** @type {HTMLElement | null} */
  const control = /** @type {Element} */ (event.target).closest("button[data-step], button[data-issue-at], .receivable");
  if (!control) return;
  const { issueAt, receiveStep, step = "" } = control.dataset;
  const clickedRun = session.run;
  const clickedPosition = session.position;
  enqueueAction(async () => {
    if (session.run !== clickedRun || session.position !== clickedPosition) return; // the control is from an earlier state
    if (issueAt) openIssueDialog(issueAt);
    else await session.takeStep(receiveStep ?? step);
  });
}

/** @param {KeyboardEvent} event */
function handleKey(event) {
  const target = /** @type {Element} */ (event.target);
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog")) return;
  if (Object.hasOwn(keyBindings, event.key)) {
    event.preventDefault();
    enqueueAction(buttonActions[keyBindings[event.key]]);
  } else if (/^[1-9]$/.test(event.key)) {
    event.preventDefault();
    enqueueAction(async () => {
      const step = getElement("choices").querySelector(`[data-key="${event.key}"]`)?.dataset.step;
      if (step) await session.takeStep(step);
    });
  } else if (target instanceof HTMLSelectElement && /^(\S|Arrow(Up|Down)|Page(Up|Down))$/.test(event.key) && "showPicker" in target) {
    // On a closed list these keys would change the value, and replace the run. Open it instead.
    event.preventDefault();
    target.showPicker();
  }
}

for (const [id, action] of Object.entries(buttonActions)) getElement(id).onclick = () => enqueueAction(action);
for (const [id, action] of Object.entries(listActions)) {
  getElement(id).onchange = () => {
    const { value } = getElement(id);
    getElement("next").focus({ preventScroll: true }); // so that the next key does not go to the list
    enqueueAction(() => action(value).finally(session.drawLists));
  };
}
getElement("slider").oninput = () => {
  const target = Number(getElement("slider").value);
  enqueueAction(() => session.seekTo(target));
};
getElement("cancel-search").onclick = session.cancelSearch;
getElement("dismiss-notice").onclick = () => {
  session.showNotice();
  getElement("next").focus({ preventScroll: true });
};
getElement("diagram").onscroll = pinProcessNames;
addEventListener("click", ignoreRepeatedClick, { capture: true });
addEventListener("click", handleStepClick);
addEventListener("keydown", handleKey);
addEventListener("popstate", session.loadFromURL);
setUpDialogs();
session.startSession();
