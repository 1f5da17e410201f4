from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    @property
    def pictures(self):
        return [attributes["src"] for tag, attributes in self.tags if tag == "img"]

    def is_self_contained(self):
        loads = {"script", "link"} & {tag for tag, _ in self.tags}
        return not loads and all(source.startswith("data:") for source in self.pictures)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data
