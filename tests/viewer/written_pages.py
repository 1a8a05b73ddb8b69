"""What a page holds, read with no browser."""

import base64
import gzip
import html
import json
import re


def data(page):
    return json.loads(gzip.decompress(base64.b64decode(re.search(r'gzip">([^<]*)', page.read_text())[1])))


def linked(page):
    return re.findall(r'<a href="([^"]+)"', page.read_text())


def rows(index, table):
    """The text of each cell in the body of one of the index's tables."""
    body = re.search(rf'(?s)<table id="{table}".*?<tbody>(.*?)</tbody>', index.read_text())[1]
    cells = [re.split("<td[^>]*>", row)[1:] for row in body.split("<tr>")[1:]]
    return [[html.unescape(" ".join(re.sub("<[^>]*>", "", cell).split())) for cell in row] for row in cells]
