"""Follow a topic, and print each message as a line of JSON: consumer.py TOPIC [AFTER_INDEX]"""

import http.client
import itertools
import json
import os
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator

# A working node sends a heartbeat every half second.
IDLE_TIMEOUT_SECONDS = 5


def follow_topic(topic: str, after_index: int) -> Iterator[dict]:
    """Yield each message once and in order. After a failure, resume at the next node."""
    headers = {}
    if token := os.environ.get("TOMCAST_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    for base_url in itertools.cycle(os.environ.get("TOMCAST_URLS", "http://127.0.0.1:8001").split(",")):
        query = {"topic": topic, "after": after_index, "follow": "true", "heartbeat": "true", "encoding": "text"}
        request = urllib.request.Request(f"{base_url}/v1/messages?{urllib.parse.urlencode(query)}", headers=headers)
        try:
            with urllib.request.urlopen(request, timeout=IDLE_TIMEOUT_SECONDS) as response:
                for line in response:
                    if line == b"\n" or not line.endswith(b"\n"):
                        continue  # a heartbeat, or a truncated last line
                    message = json.loads(line)
                    if "error" in message:
                        break  # a permanent error becomes the next request's status
                    yield message
                    after_index = message["index"]
        except urllib.error.HTTPError as error:
            if error.code < 500:
                sys.exit(f"status {error.code}: {error.read().decode(errors='replace')}")
            print(f"{base_url}: {error}", file=sys.stderr)
        except (OSError, http.client.HTTPException) as error:
            print(f"{base_url}: {error}", file=sys.stderr)
        time.sleep(0.2)


if len(sys.argv) not in (2, 3):
    sys.exit(__doc__)
for message in follow_topic(sys.argv[1], int(sys.argv[2]) if len(sys.argv) == 3 else 0):
    print(json.dumps(message), flush=True)
