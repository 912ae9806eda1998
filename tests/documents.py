"""Reading a page back, and a table of names that must stay text."""

import csv
from collections import Counter
from html.parser import HTMLParser

CLASSES = ["<script>alert(1)</script>", "$\\frac{$ and $5", "_外卖很好吃", "a very long name " * 9 + "&amp;"]
COLUMN = '"><img src=x onerror=alert(1)>'


def write_odd_table(path, n=80):
    rows = [(CLASSES[i % 4], CLASSES[(i + i // 30) % 4], i % 4 + i % 7 / 9, i % 2 + i % 5 / 7) for i in range(n)]
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("</title>kind", COLUMN, "$a^$", "b"), *rows])
    return path


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts, self._open = Counter(), [], {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes += attributes
        self._open = tag

    def handle_data(self, text):
        if text.strip():
            self.texts.setdefault(self._open, []).append(text)

    @property
    def prose(self):
        return " ".join(self.texts["p"])

    def assert_inert(self):
        """Nothing runs, nothing is fetched, and every reference within the page has one target."""
        assert not {"script", "img", "iframe", "object", "embed", "a", "form", "base"} & set(self.tags)
        assert not [name for name, _ in self.attributes if name.startswith("on") or name == "src"]
        ids = Counter(value for name, value in self.attributes if name == "id")
        assert set(ids.values()) <= {1}
        links = {value for name, value in self.attributes if name.endswith("href")} - {"data:,"}
        assert links <= {f"#{name}" for name in ids}
        assert "url(" not in "".join(self.texts["style"])
