// The static site's backend, which "make lab-site" puts in place of the server's.
// It runs the Go code as WebAssembly in web workers, so the page never blocks.

/** @import { Menu, Progress, Request, Run } from "./types.js" */

export const shareHint = "The link holds the whole run, and opens for anyone who can reach this site.";

/** @type {Promise<WebAssembly.Module> | undefined} */
let compiledModule;
/** @type {Worker | undefined} Serves every call except searches. */
let sharedWorker;

/** @returns {Promise<WebAssembly.Module>} */
async function fetchAndCompile() {
  // The file is stored compressed, because a plain file server does not compress it.
  const response = await fetch(new URL("lab.wasm.gz", import.meta.url));
  if (!response.ok) throw new Error(`Cannot load lab.wasm.gz: HTTP status ${response.status}.`);
  let bytes = new Uint8Array(await response.arrayBuffer());
  // Some hosts send it with Content-Encoding, and the browser has then decompressed it.
  if (bytes[0] === 0x1f && bytes[1] === 0x8b) {
    const decompressed = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    bytes = new Uint8Array(await new Response(decompressed).arrayBuffer());
  }
  return WebAssembly.compile(bytes);
}

/** @returns {Promise<Worker>} */
async function startWorker() {
  compiledModule ??= fetchAndCompile();
  const module = await compiledModule;
  const worker = new Worker(new URL("worker.js", import.meta.url));
  worker.postMessage({ module });
  return worker;
}

/** @returns {Promise<Worker>} */
async function getSharedWorker() {
  sharedWorker ??= await startWorker();
  return sharedWorker;
}

/**
 * Sends a call to a worker, and returns the last message of the reply, parsed.
 * @param {Worker} worker
 * @param {{requestJSON?: string}} call
 * @param {{signal?: AbortSignal, onProgress?: (progress: Progress) => void}} [options]
 * @returns {Promise<any>}
 */
async function callWorker(worker, call, { signal, onProgress } = {}) {
  signal?.throwIfAborted();
  const { port1, port2 } = new MessageChannel();
  try {
    return await new Promise((resolve, reject) => {
      const rejectAsStopped = () => {
        worker.terminate();
        if (worker === sharedWorker) sharedWorker = undefined; // the next call starts another
        reject(new Error("The lab's worker stopped. Check the connection, and try again."));
      };
      signal?.addEventListener("abort", () => reject(signal.reason));
      worker.onerror = rejectAsStopped;
      port1.onmessage = ({ data }) => {
        const message = JSON.parse(data);
        if (!message) rejectAsStopped();
        else if (message.progress) onProgress?.(message.progress);
        else resolve(message);
      };
      worker.postMessage(call, [port2]);
    });
  } finally {
    port1.close();
  }
}

/** @returns {Promise<Menu>} */
export async function fetchMenu() {
  return callWorker(await getSharedWorker(), {});
}

/**
 * @param {Request} request
 * @param {{signal?: AbortSignal, onProgress?: (progress: Progress) => void}} [options]
 * @returns {Promise<Run>}
 */
export async function fetchRun(request, options) {
  // A search has its own worker. Terminating that cancels the search and frees its memory.
  const worker = request.search ? await startWorker() : await getSharedWorker();
  try {
    const message = await callWorker(worker, { requestJSON: JSON.stringify(request) }, options);
    if (message.error) throw new Error(message.error);
    return message.run;
  } finally {
    if (worker !== sharedWorker) worker.terminate();
  }
}
