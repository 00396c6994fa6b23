"""The Python tuples and dicts that NetworkX prints into its text files."""

import re

_FLAT = r'[^()"\n]'
_NESTED = rf"\((?:{_FLAT}|\((?:{_FLAT}|\({_FLAT}*+\))*+\))*+\)"
#: A vertex such as ``(0, 1)``, nested at most three deep.
TUPLE = re.compile(rf"(?=\([^\n,]*,){_NESTED}")
#: The attributes of an edge, which end its line.
ATTRIBUTES = re.compile(r"""(?m)\{(?<=[ \t,;|]\{)(?:['"].*)?\}[ \t]*$""")
_MORE_THAN_A_WEIGHT = re.compile(r"(?m)\{(?!(?:'weight': [-+.\de]+)?\}$)")
_WEIGHT = re.compile(r"""['"]weight['"]: *(?:np\.\w+\()?([-+.\w]*)""")


def weight_in(attributes: re.Match[str]) -> str:
    """Return the text of the weight among an edge's `ATTRIBUTES`: 1 if none, nan if unclear."""
    weight = _WEIGHT.search(attributes[0])
    if weight is None:
        return "1"
    return weight[1] if weight[1] and attributes[0].count("{") == 1 else "nan"


def weights_for_attributes(text: str) -> str:
    """Replace each edge's `ATTRIBUTES` by its weight."""
    if "weight" not in text:
        return ATTRIBUTES.sub("1", text)
    if text.count("{") == text.count("}") and not _MORE_THAN_A_WEIGHT.search(text):
        # The usual file needs no call for each line.
        return text.replace("{'weight': ", "").replace("{}", "1").replace("}", "")
    return ATTRIBUTES.sub(weight_in, text)


def quote_tuples(text: str, separator: str) -> str:
    """Put quotes around each cell that is a tuple, so that its commas and spaces stay in it."""
    if "(" not in text:
        return text
    edge = r"\s" if separator == " " else rf"\n{re.escape(separator)}"
    cell = rf'"[^"\n]*"|(?<![^{edge}]) *({TUPLE.pattern})(?= *(?:[{edge}]|\Z))'
    return re.sub(cell, lambda found: f'"{found[1]}"' if found[1] else found[0], text)
