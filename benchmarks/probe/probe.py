"""Times chat calls on one connection. Runs alike in a sandbox and on the host."""

import http.client
import itertools
import json
import os
import statistics
import time

KILOBYTES = (1, 100)
PAUSES_MS = (0, 10)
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


def init_wakeups():
    """In a sandbox, init is woken for each call only if it relays them."""
    with open("/proc/1/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("voluntary_ctxt"))


def median_of(connection, count, kilobytes, stream, pause):
    times = []
    for _ in range(WARM_UP + count):
        body = request(kilobytes, stream)
        if pause:
            time.sleep(pause / 1000)
        times.append(milliseconds(connection, body, stream))
    return statistics.median(times[WARM_UP:])


def main():
    address = os.environ["SWEEPYARD_BASE_URL"].removeprefix("http://")
    connection = http.client.HTTPConnection(address)
    calls, route = int(os.environ["PROBE_CALLS"]), os.environ.get("PROBE_ROUTE")
    medians, wakeups = {}, route and init_wakeups()
    for pause, kilobytes, stream in itertools.product(PAUSES_MS, KILOBYTES, (False, True)):
        name = f"{kilobytes} KB, {'first streamed byte' if stream else 'whole reply'}"
        name += f", {pause} ms apart" if pause else ""
        count = max(calls // 3, 1) if pause else calls
        medians[name] = median_of(connection, count, kilobytes, stream, pause)
    if route:
        relayed = init_wakeups() - wakeups > len(medians) * WARM_UP
        assert relayed == (route == "relayed"), f"The calls were not {route}."
    print(json.dumps(medians))


if __name__ == "__main__":
    main()
