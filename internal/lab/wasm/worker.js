// A web worker that runs the lab's Go code. Its first message is the compiled
// module. Each later one is a call, which it answers on the port sent with it.

importScripts("wasm_exec.js");

/** @type {Promise<void>} */
let started;

/** @param {WebAssembly.Module} module */
async function startGo(module) {
  const go = new Go();
  go.run(await WebAssembly.instantiate(module, go.importObject)); // defines labMenu and labHandle before it yields
}

/** @param {MessageEvent<{module?: WebAssembly.Module, requestJSON?: string}>} event */
onmessage = async ({ data, ports: [port] }) => {
  if (data.module) {
    started = startGo(data.module);
    return;
  }
  try {
    await started;
    if (data.requestJSON) labHandle(data.requestJSON, (/** @type {string} */ json) => port.postMessage(json));
    else port.postMessage(labMenu());
  } catch (error) {
    reportError(error);
  }
  port.postMessage(null); // ends the reply, even if the Go program has exited
};
