"""docs/services.md, and the manifests that it is made from."""

import json
import re
import subprocess
import sys

from harness import JITSVC, ROOT

DOCS = ROOT / "docs"


def test_the_page_is_current(tmp_path):
    subprocess.run(
        [sys.executable, DOCS / "make_services.py", JITSVC, tmp_path / "page"], check=True
    )
    assert (tmp_path / "page").read_text() == (DOCS / "services.md").read_text(), "run `make docs`"


def test_the_gallery_holds_just_the_pictures_on_the_page():
    shown = re.findall(r"\(images/gallery/(.*?)\)", (DOCS / "services.md").read_text())
    kept = [path.name for path in (DOCS / "images/gallery").iterdir()]
    assert shown and sorted(shown) == sorted(kept), "run `make gallery`"


def test_every_parameter_has_help(cli):
    services = json.loads(cli("list", "--json").stdout)["services"]
    helps = {(s["name"], param["name"]): param["help"] for s in services for param in s["params"]}
    assert helps and [name for name, text in helps.items() if not text] == []
