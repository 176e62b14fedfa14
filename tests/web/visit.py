import json
import shutil

from runout.hazards import BUNDLED_MODELS

PATIENCE_MS = 90_000
PHONE = {"width": 360, "height": 740}


class Visit:
    """A browser tab that notes its errors and its requests.

    Chromium logs each refusal as an error, so a test that provokes one lists its status in `refusals`.
    """

    def __init__(self, browser, url, also_from=(), **options):
        self.url, self.refusals = url, []
        self.context = browser.new_context(**{"viewport": {"width": 1360, "height": 900}, **options})
        self.context.set_default_timeout(PATIENCE_MS)
        self.page = self.context.new_page()
        self.errors, self.requests = [], []
        self._allowed = (f"{url}/", "blob:", "data:", *also_from)
        self.context.on("console", lambda line: line.type == "error" and self.errors.append(line.text))
        self.context.on("weberror", lambda fault: self.errors.append(str(fault.error)))
        self.context.on("request", lambda request: self.requests.append(request.url))

    def open(self, route=""):
        self.page.goto(f"{self.url}/#/{route}")
        return self.page

    def open_example(self, route):
        self.open(route)
        self.press("Fill in the example")
        return self.page

    def posts(self, route):
        return [url for url in self.requests if f"/v1/{route}/" in url]

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def upload(self, label, name, content):
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        self.page.get_by_label(label, exact=True).set_input_files(file)

    def download(self, name):
        with self.page.expect_download() as started:
            self.press(name)
        return started.value.path().read_bytes()

    def column(self, title):
        """The first line of each cell under a heading."""
        titles = self.page.locator("thead th").all_inner_texts()
        cells = self.page.locator(f"tbody td:nth-child({titles.index(title) + 1})").all_inner_texts()
        return [cell.strip().split("\n")[0] for cell in cells]

    def fits_its_width(self):
        return self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.context.close()
        expected = [f"status of {status}" for status in self.refusals]
        assert [error for error in self.errors if not any(text in error for text in expected)] == []
        assert [url for url in self.requests if not url.startswith(self._allowed)] == []


def copy_model(task, bundled, models_dir, name, card):
    folder = shutil.copytree(BUNDLED_MODELS / task / bundled, models_dir / task / name)
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"name": name}))
    (folder / "card.md").write_text(card)
