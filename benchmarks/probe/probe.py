"""Times chat calls on one connection, back to back. Runs alike in a sandbox and on the host."""

import http.client
import json
import os
import statistics
import time

KILOBYTES = (1, 100)
WARM_UP = 10


def request(kilobytes, stream):
    """A conversation whose last message is new, as an agent's is."""
    texts = [f"{number:010}" * 97 for number in range(kilobytes - 1)] + [os.urandom(450).hex()]
    messages = [{"role": "user", "content": text} for text in texts]
    return json.dumps({"model": "bench", "messages": messages, "stream": stream}).encode()


def milliseconds(connection, body, stream):
    """To the first streamed byte, or to the end of an unstreamed reply."""
    key = os.environ["SWEEPYARD_API_KEY"]
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    start = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body, headers)
    response = connection.getresponse()
    response.read(1 if stream else None)
    taken = time.perf_counter() - start
    response.read()
    assert response.status == 200, response.status
    return taken * 1000


def main():
    address = os.environ["SWEEPYARD_BASE_URL"].removeprefix("http://")
    connection = http.client.HTTPConnection(address)
    medians = {}
    for kilobytes in KILOBYTES:
        for stream in (False, True):
            calls = range(WARM_UP + int(os.environ["PROBE_CALLS"]))
            times = [milliseconds(connection, request(kilobytes, stream), stream) for _ in calls]
            name = f"{kilobytes} KB, {'first streamed byte' if stream else 'whole reply'}"
            medians[name] = statistics.median(times[WARM_UP:])
    print(json.dumps(medians))


if __name__ == "__main__":
    main()
