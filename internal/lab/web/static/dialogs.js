// The Issue, Edit and Share dialogs.

import { shareHint } from "./backend.js";
import { getElement } from "./dom.js";
import { changeRun, enqueueAction, getShareLink, openScenario, parseShareLink, pausePlayback, run } from "./session.js";
import { readDraft, writeDraft } from "./storage.js";

/** @param {string} id */
function openDialog(id) {
  pausePlayback();
  getElement(id).querySelector(".error").textContent = "";
  getElement(id).showModal();
}

/**
 * Runs an action when a form is submitted, and closes its dialog unless the action throws.
 * @param {string} formID
 * @param {() => Promise<void>} action
 */
function handleSubmit(formID, action) {
  const form = getElement(formID);
  const dialog = form.closest("dialog");
  form.onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    enqueueAction(async () => {
      if (!dialog.open) return; // a repeated submission
      await action();
      dialog.close();
    }, (message) => (form.querySelector(".error").textContent = message));
  };
}

/** @param {string} processID Such as "P1". */
export function openIssueDialog(processID) {
  getElement("issue-title").textContent = `Issue an update at ${processID}`;
  getElement("issue-name").value = run.nextName;
  handleSubmit("issue-form", () => {
    const issue = { name: getElement("issue-name").value, by: processID };
    const amount = getElement("issue-amount").value.trim();
    if (getElement("issue-kind").value === "deposit") return changeRun({ issue: { ...issue, deposit: amount } });
    return changeRun({ issue: { ...issue, interest: amount.endsWith("%") ? amount : `${amount}%` } });
  });
  openDialog("issue-dialog");
}

function fillEditor() {
  const draft = readDraft();
  getElement("yaml").value = draft || run.yaml;
  getElement("draft-note").hidden = !draft;
}

export function openEditDialog() {
  fillEditor();
  openDialog("edit-dialog");
}

/**
 * @param {string} linkID
 * @param {string} content
 * @param {string} mediaType
 */
function setDownload(linkID, content, mediaType) {
  URL.revokeObjectURL(getElement(linkID).href);
  getElement(linkID).href = URL.createObjectURL(new Blob([content], { type: mediaType }));
}

export function openShareDialog() {
  getElement("link").value = getShareLink();
  getElement("copy").textContent = "Copy";
  setDownload("save-yaml", run.yaml, "application/yaml");
  setDownload("save-svg", run.downloadSVG, "image/svg+xml");
  openDialog("share-dialog");
  getElement("link").select();
}

async function copyLink() {
  getElement("link").select();
  try {
    await navigator.clipboard.writeText(getElement("link").value);
    getElement("copy").textContent = "Copied";
  } catch {
    // The clipboard API is missing on a site that is served without TLS.
    getElement("copy").textContent = document.execCommand("copy") ? "Copied" : "Copy it by hand";
  }
}

export function setUpDialogs() {
  getElement("share-hint").textContent = shareHint;
  getElement("copy").onclick = copyLink;
  getElement("yaml").oninput = () => writeDraft(getElement("yaml").value);
  getElement("discard-draft").onclick = () => {
    writeDraft("");
    fillEditor();
    getElement("yaml").focus();
  };
  handleSubmit("edit-form", async () => {
    await openScenario({ token: run.token, yaml: getElement("yaml").value });
    writeDraft("");
  });
  handleSubmit("open-form", () => openScenario(parseShareLink(getElement("pasted").value)));
  for (const button of document.querySelectorAll(".close")) button.addEventListener("click", () => button.closest("dialog")?.close());
}
