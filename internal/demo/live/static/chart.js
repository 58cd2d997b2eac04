// Draws each site's latency on a logarithmic scale.
import { createElement, getElement } from "./dom.js";
import { setChildren } from "./update.js";

const MIN_MS = 0.3;
const MAX_MS = 5000;
const GRID_MS = [1, 10, 100, 1000];

function createSVGElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function formatLatency(millis) {
  if (!millis) return "none";
  return millis < 1000 ? `${Number(millis.toPrecision(2))} ms` : `${Number((millis / 1000).toFixed(1))} s`;
}

export function drawChart(state) {
  const chart = getElement("chart");
  const { width, height } = chart.getBoundingClientRect();
  const left = 4.2 * parseFloat(getComputedStyle(chart).fontSize);
  const right = width - 10;
  const getY = (millis) => {
    const fraction = Math.log(Math.min(Math.max(millis, MIN_MS), MAX_MS) / MIN_MS) / Math.log(MAX_MS / MIN_MS);
    return (height - 3 - fraction * (height - 6)).toFixed(1);
  };
  const grid = GRID_MS.flatMap((millis) => [
    createSVGElement("line", { x1: left, x2: right, y1: getY(millis), y2: getY(millis) }),
    createSVGElement("text", { x: left - 6, y: getY(millis) }, formatLatency(millis)),
  ]);
  const series = state.sites.map(({ id, latencyMillis: samples }) => {
    // A sample of 0 is no measurement, and breaks the line.
    const path = samples.map((millis, index) => {
      const x = right - (samples.length - 1 - index) * (right - left) / (state.maxSamples - 1);
      return millis ? `${samples[index - 1] ? "L" : "M"}${x.toFixed(1)} ${getY(millis)}` : "";
    });
    return createSVGElement("path", { class: `series site-${id}`, d: path.join("") });
  });
  setChildren(chart, [...grid, ...series]);

  getElement("chart-title").textContent = `Time to order an update, over the last ${state.maxSamples * state.sampleMillis / 1000} s`;
  setChildren(getElement("legend"), state.sites.map((site) => createElement("span", `site-${site.id}`,
    createSVGElement("svg", {}, createSVGElement("path", { class: "series", d: "M0 2h99" })),
    site.name, createElement("b", "", formatLatency(site.latencyMillis.at(-1))))));
}
