// Posts each line of standard input to a topic, once and in order: producer.mjs TOPIC

import {createInterface} from "node:readline";
import {setTimeout as sleep} from "node:timers/promises";

// Below the 2 minutes for which the group retains a key, so that no retry is delivered twice.
const retryTimeoutMs = 60_000;

const urls = (process.env.TOMCAST_URLS ?? "http://127.0.0.1:8001").split(",");
const token = process.env.TOMCAST_TOKEN;
let urlIndex = 0;

// Returns the message's index. Every attempt has the same key, so only one is delivered.
async function postMessage(topic, body) {
  const headers = {"Idempotency-Key": crypto.randomUUID(), ...(token && {Authorization: `Bearer ${token}`})};
  const deadline = performance.now() + retryTimeoutMs;
  while (true) {
    const url = `${urls[urlIndex]}/v1/messages?${new URLSearchParams({topic})}`;
    const {status, text} = await fetch(url, {method: "POST", headers, body, signal: AbortSignal.timeout(5000)})
      .then(async (response) => ({status: response.status, text: await response.text()}))
      .catch((error) => ({status: 503, text: String(error.cause ?? error)}));
    if (status === 200) return JSON.parse(text).index;
    if (status < 500) throw new Error(`status ${status}: ${text}`);
    if (performance.now() > deadline) throw new Error(`no node confirmed the message, which may still be delivered: ${text}`);
    urlIndex = (urlIndex + 1) % urls.length;
    await sleep(100);
  }
}

if (process.argv.length !== 3) throw new Error("usage: producer.mjs TOPIC");
for await (const line of createInterface({input: process.stdin, crlfDelay: Infinity})) {
  console.log(String(await postMessage(process.argv[2], line)));
}
