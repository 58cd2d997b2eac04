// Follows a topic, and prints each message as a line of JSON: consumer.mjs TOPIC [AFTER_INDEX]

import {setTimeout as sleep} from "node:timers/promises";

// A working node sends a heartbeat every half second.
const idleTimeoutMs = 5000;

const urls = (process.env.TOMCAST_URLS ?? "http://127.0.0.1:8001").split(",");
const token = process.env.TOMCAST_TOKEN;

class PermanentError extends Error {}

// Yields the complete lines of one response, and fails if the node sends nothing for idleTimeoutMs.
async function* readLines(url) {
  const controller = new AbortController();
  using timer = setTimeout(() => controller.abort(), idleTimeoutMs);
  const response = await fetch(url, {headers: token ? {Authorization: `Bearer ${token}`} : {}, signal: controller.signal});
  if (!response.ok) {
    const ErrorType = response.status < 500 ? PermanentError : Error;
    throw new ErrorType(`status ${response.status}: ${await response.text()}`);
  }
  let incompleteLine = "";
  for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
    const lines = text.split("\n");
    lines[0] = incompleteLine + lines[0];
    incompleteLine = lines.pop();
    yield* lines;
    timer.refresh();
  }
}

// Yields each message once and in order. After a failure, it resumes at the next node.
async function* followTopic(topic, after) {
  for (let urlIndex = 0; ; urlIndex = (urlIndex + 1) % urls.length) {
    const query = new URLSearchParams({topic, after, follow: true, heartbeat: true, encoding: "text"});
    try {
      for await (const line of readLines(`${urls[urlIndex]}/v1/messages?${query}`)) {
        if (line === "") continue; // a heartbeat
        const message = JSON.parse(line);
        if (message.error) break; // a permanent error becomes the next request's status
        yield message;
        after = message.index;
      }
    } catch (error) {
      if (error instanceof PermanentError) throw error;
      console.error(`${urls[urlIndex]}: ${error.cause ?? error}`);
    }
    await sleep(200);
  }
}

const [topic, after = "0"] = process.argv.slice(2);
if (!topic) throw new Error("usage: consumer.mjs TOPIC [AFTER_INDEX]");
for await (const message of followTopic(topic, after)) {
  console.log(JSON.stringify(message));
}
