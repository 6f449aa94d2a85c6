"""Copies a folder of sources, with every tenth plain assignment of each file blanked out.

Usage: edit.py FOLDER COPY
"""

import re
import sys
from pathlib import Path

CXX = re.compile(rb"([ \t]+)[\w.]+(\[.*\])? +[-+*^|]?= .*;\r?"), b";"
# In Python a plain `=` may be a declaration, so only updates are taken.
PYTHON = re.compile(rb"( +)(\w+) ([-+*^|]= |= (?=.*\b\2\b))[^#]*[\w)\]]\r?"), b"pass"
LANGUAGES = dict.fromkeys([".cu", ".cuh", ".h", ".hpp", ".inl"], CXX) | {".py": PYTHON}


def edited(text, assignment, blank):
    lines = text.split(b"\n")
    found = [(at, match) for at, line in enumerate(lines) if (match := assignment.fullmatch(line))]
    for at, match in found[9::10]:
        lines[at] = match[1] + blank
    return b"\n".join(lines)


def main(folder, copy):
    for source in folder.rglob("*"):
        target = copy / source.relative_to(folder)
        if source.suffix == ".pyc" or not source.is_file():
            continue
        if target.exists() and target.stat().st_mtime >= source.stat().st_mtime:
            continue
        text, language = source.read_bytes(), LANGUAGES.get(source.suffix)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(edited(text, *language) if language else text)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
