"""MkDocs hooks that typeset formulas and show notebooks, so that the site needs no network."""

import html
import json
import re

from latex2mathml.converter import convert
from mkdocs.structure.files import File

# pymdownx.arithmatex marks each formula in this way.
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.S)


class Notebook(File):
    """A notebook that is a page of the site. Its stored output is shown, and it is never run."""

    def is_documentation_page(self):
        return True


def on_files(files, config):
    for file in [each for each in files if each.src_uri.endswith(".ipynb")]:
        files.remove(file)
        files.append(Notebook(file.src_uri, file.src_dir, file.dest_dir, file.use_directory_urls))
    return files


def on_page_read_source(page, config):
    if not isinstance(page.file, Notebook):
        return None
    blocks = []
    for cell in json.loads(page.file.content_string)["cells"]:
        source = "".join(cell["source"])
        blocks.append(f"````python\n{source}\n````" if cell["cell_type"] == "code" else source)
        blocks.extend(map(output_block, cell.get("outputs", [])))
    blocks.append(f"*To run this page, open `{page.file.src_uri}` in the source tree.*")
    return "\n\n".join(blocks)


def output_block(output):
    """Return one stored output of a cell as Markdown, in the richest form that it has."""
    data = {kind: "".join(lines) for kind, lines in output.get("data", {}).items()}
    if "image/png" in data:
        source = "data:image/png;base64," + data["image/png"].replace("\n", "")
        return f'<div><img alt="The figure that the code above draws" src="{source}"></div>'
    if "text/html" in data:
        # The theme styles only the tables that have no class.
        return data["text/html"].replace('<table border="1" class="dataframe">', "<table>")
    text = data.get("text/plain") or "".join(output.get("text", ""))
    return f"````{{.text .output}}\n{text.rstrip()}\n````"


def on_page_content(content, **_):
    return FORMULA.sub(mathml, content)


def mathml(match):
    display = "block" if match[1] == "div" else "inline"
    return convert(html.unescape(match[2]), display=display)
