// The backend of "tomcast lab web", which calls the server. The static site replaces
// this file with one that has the same exports.

/** @import { Menu, Progress, Request, Run } from "./types.js" */

export const shareHint = "The link holds the whole run, and opens for anyone who has “tomcast lab web” running.";

/**
 * Rethrows a failed fetch, which is a TypeError, with advice.
 * @param {unknown} error
 * @returns {never}
 */
function rethrowWithAdvice(error) {
  throw error instanceof TypeError ? new Error("The lab does not answer. Is “tomcast lab web” still running?") : error;
}

/** @returns {Promise<Menu>} */
export const fetchMenu = () => fetch("api/menu").then((response) => response.json()).catch(rethrowWithAdvice);

/**
 * Reads the reply, which has one JSON message on each line.
 * @param {Response} response
 * @param {(progress: Progress) => void} [onProgress]
 * @returns {Promise<Run>}
 */
async function readReply(response, onProgress) {
  if (!response.ok || !response.body) throw new Error(await response.text());
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (partialLine + chunk.value).split("\n");
    partialLine = lines.pop() ?? "";
    for (const line of lines) {
      const message = JSON.parse(line);
      if (message.error) throw new Error(message.error);
      if (message.run) return message.run;
      onProgress?.(message.progress);
    }
  }
  throw new TypeError("the reply is incomplete");
}

/**
 * @param {Request} request
 * @param {{signal?: AbortSignal, onProgress?: (progress: Progress) => void}} [options]
 * @returns {Promise<Run>}
 */
export function fetchRun(request, { signal, onProgress } = {}) {
  return fetch("api/run", { method: "POST", body: JSON.stringify(request), signal })
    .then((response) => readReply(response, onProgress))
    .catch(rethrowWithAdvice);
}
