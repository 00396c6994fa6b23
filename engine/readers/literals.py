"""The Python tuples and dicts that NetworkX prints into its text files."""

import re

_FLAT = r'[^()"\n]'
_NESTED = rf"\((?:{_FLAT}|\((?:{_FLAT}|\({_FLAT}*+\))*+\))*+\)"
#: A vertex such as ``(0, 1)``, nested at most three deep.
TUPLE = re.compile(rf"(?=\([^\n,]*,){_NESTED}")
#: The attributes of an edge, which end its line.
ATTRIBUTES = re.compile(r"""(?m)\{(?<=[ \t,;|]\{)(?:['"].*)?\}[ \t]*(?:#.*)?$""")
_NUMBER_KEY = re.compile(r"""['"]([^'"\n]*)['"]: *(?:np\.\w+\()?['"]?[-+.\d]""")


def weight_in(attributes: re.Match[str], name: str = "weight") -> str:
    """Return the text of the weight among an edge's `ATTRIBUTES`: 1 if none, nan if unclear."""
    weight = re.search(rf"""['"]{re.escape(name)}['"]: *(?:np\.\w+\()?([-+.\w]*)""", attributes[0])
    if weight is None:
        return "1"
    return weight[1] if weight[1] and attributes[0].count("{") == 1 else "nan"


def numeric_attributes(text: str) -> list[str]:
    """Return the names of the attributes that are numbers on some edge."""
    return list(dict.fromkeys(_NUMBER_KEY.findall(text)))


def weights_for_attributes(text: str, name: str) -> str:
    """Replace each edge's `ATTRIBUTES` by the one with this name."""
    if name not in text:
        return ATTRIBUTES.sub("1", text)
    more = rf"(?m)\{{(?!(?:'{re.escape(name)}': [-+.\de]+)?\}}$)"
    if text.count("{") == text.count("}") and not re.search(more, text):
        # The usual file needs no call for each line.
        return text.replace(f"{{'{name}': ", "").replace("{}", "1").replace("}", "")
    return ATTRIBUTES.sub(lambda found: weight_in(found, name), text)


def quote_tuples(text: str, separator: str) -> str:
    """Put quotes around each cell that is a tuple, so that its commas and spaces stay in it."""
    if "(" not in text:
        return text
    edge = r"\s" if separator == " " else rf"\n{re.escape(separator)}"
    cell = rf'"[^"\n]*"|(?<![^{edge}]) *({TUPLE.pattern})(?= *(?:[{edge}]|\Z))'
    return re.sub(cell, lambda found: f'"{found[1]}"' if found[1] else found[0], text)
