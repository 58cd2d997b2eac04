"""Post each line of standard input to a topic, once and in order: producer.py TOPIC"""

import http.client
import itertools
import json
import os
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid

# Below the 2 minutes for which the group retains a key, so that no retry is delivered twice.
RETRY_TIMEOUT_SECONDS = 60

urls = itertools.cycle(os.environ.get("TOMCAST_URLS", "http://127.0.0.1:8001").split(","))
base_url = next(urls)


def post_message(topic: str, payload: bytes) -> int:
    """Return the message's index. Every attempt has the same key, so only one is delivered."""
    global base_url
    headers = {"Idempotency-Key": str(uuid.uuid4())}
    if token := os.environ.get("TOMCAST_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    path = "/v1/messages?" + urllib.parse.urlencode({"topic": topic})
    deadline = time.monotonic() + RETRY_TIMEOUT_SECONDS
    while True:
        try:
            with urllib.request.urlopen(urllib.request.Request(base_url + path, payload, headers), timeout=5) as response:
                return json.load(response)["index"]
        except urllib.error.HTTPError as error:
            if error.code < 500:
                sys.exit(f"status {error.code}: {error.read().decode(errors='replace')}")
            failure = error
        except (OSError, http.client.HTTPException) as error:
            failure = error
        if time.monotonic() > deadline:
            sys.exit(f"no node confirmed the message, which may still be delivered: {failure}")
        base_url = next(urls)
        time.sleep(0.1)


if len(sys.argv) != 2:
    sys.exit(__doc__)
for line in sys.stdin.buffer:
    print(post_message(sys.argv[1], line.removesuffix(b"\n").removesuffix(b"\r")), flush=True)
