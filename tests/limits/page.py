"""What docs/limits.md says. A number is an option's default, or the constant named after it."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/limits.md").read_text(encoding="utf-8")
ROWS = [row for row in re.findall(r"^\| (.+?) \| (.+?) \|", PAGE, re.MULTILINE) if row[0] != "What"]
OPTION = re.compile(r"`(\w+)\((\w+)=\)`")
LIMITS = {
    *(name for source in re.findall(r"<!-- (.*?) -->", PAGE) for name in source.split(" * ")),
    *(".".join(option) for what, _ in ROWS for option in OPTION.findall(what)),
}
