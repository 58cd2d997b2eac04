// Shows the space-time diagram, which Go has drawn for the whole run, up to one step.

import { getElement } from "./dom.js";

/** @import { Frame } from "./types.js" */

/** One unit of the SVG in rem. At this scale its smallest text is 13 px or more. */
const remPerUnit = 0.073;

/** @param {string} svgText */
export function loadDiagram(svgText) {
  const svg = new DOMParser().parseFromString(svgText, "image/svg+xml").documentElement;
  svg.style.width = `${Number(svg.getAttribute("width")) * remPerUnit}rem`;
  getElement("diagram").replaceChildren(svg);
}

/**
 * @param {Frame} frame
 * @param {number} position
 */
export function drawDiagram(frame, position) {
  /** @type {HTMLElement} */
  const container = getElement("diagram");
  for (const element of /** @type {NodeListOf<SVGElement>} */ (container.querySelectorAll("[data-step]"))) {
    const { step, end, receiveStep } = element.dataset;
    const choice = frame.choices.find((candidate) => candidate.step === receiveStep);
    element.classList.toggle("future", Number(step) > position);
    element.classList.toggle("now", Number(end ?? step) === position);
    element.classList.toggle("receivable", choice !== undefined && !choice.blocked);
    element.classList.toggle("blocked", Boolean(choice?.blocked));
  }
  const latestEvent = [...container.querySelectorAll(".event.now")].at(-1);
  const containerLeft = container.getBoundingClientRect().left - container.scrollLeft;
  const latestRight = latestEvent ? latestEvent.getBoundingClientRect().right - containerLeft : 0;
  container.scrollLeft = latestRight + Math.min(container.clientWidth * 0.1, 120) - container.clientWidth;
  pinProcessNames();
}

/** Keeps the process names visible while the diagram scrolls. */
export function pinProcessNames() {
  const svg = getElement("diagram").querySelector("svg");
  const offset = (getElement("diagram").scrollLeft * svg.viewBox.baseVal.width) / svg.clientWidth;
  svg.querySelector(".names").setAttribute("transform", `translate(${offset} 0)`);
}
