"""Groups to post, and requests whose refusal is an answer like any other."""

import json
import urllib.error
import urllib.request


def group(label=0, env_id=None, rows=4, length=3, cohort=None, **fields):
    """Its first token is its label."""
    tokens = [[label, *range(1, length)] for _ in range(rows)]
    made = {"tokens": tokens, "masks": [[-100, *row[1:]] for row in tokens], "scores": [*map(float, range(rows))]}
    return made | {"env_id": env_id} | ({"group_overrides": {"cohort_id": cohort}} if cohort else {}) | fields


def labels(batch):
    return [group["tokens"][0][0] for group in batch]


def send(server, route, body=None, method=None, **headers):
    """The status, and the answer's text. A header's name has _ for -."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    named = {"Content-Type": "application/json"} | {name.replace("_", "-"): text for name, text in headers.items()}
    try:
        with urllib.request.urlopen(urllib.request.Request(server.url + route, data, named, method=method)) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
