#!/usr/bin/env python3
"""Derives crates/pcmap-core/src/sass/table.txt by asking nvdisasm about made-up instructions.

Usage: scripts/derive-sass-table.py NVDISASM... > crates/pcmap-core/src/sass/table.txt

Each architecture goes to the first nvdisasm that takes it, so name the newest first. sm_70 needs
one from CUDA 12. Every opcode is tried under several modifier bits to learn its mnemonic. Then
one bit of each operand field is flipped, and the change in the text says what the field holds.
"""

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

# `ARCHITECTURES` in table.rs has the same order.
ARCHITECTURES = ["70", "72", "75", "80", "86", "87", "89", "90a", "100a", "103a", "110a", "120a"]

# No guard, no predicate operand, and scheduling bits that every instruction accepts.
BLANK = 0x000FEA0003800000_0000000000007000
UNIFORM_FORM = 91

# Some opcodes are illegal until a modifier is set, and some operands show only under one.
MODIFIERS = [0, *(1 << bit for bit in range(72, 87)), 0x3F << 81, 7 << 87, 1 << 90]
MODIFIERS += [result << 75 | source << 84 for result in (1, 2, 3) for source in (1, 2, 3)]
# LDGMC, and LDGSTS before sm_100.
MODIFIERS += [0xA << 77 | 1 << 81, 0xA << 77 | 1 << 72, 1 << 70 | 1 << 75 | 1 << 81]
# ATOMS.POPC.INC.
MODIFIERS += [0xD << 87]
REVEALING = [1 << bit for bit in (72, 74, 76, 78, 80)] + [3 << 73, 0xFF << 64 | 1 << 76]
# A few opcodes stand for several mnemonics, told apart by one of these bits.
RENAMING = range(62, 87)
# Graphics opcodes on which some of those bits make nvdisasm give up.
FRAGILE = {"ALD", "AST"}

GUARD = 12
FIELDS = [GUARD, 16, 24, 32, 40, 48, 64, 68, 77, 81, 84, 87]
IMMEDIATE_TOP = 62

OPERAND = re.compile(r"(?<![\w.])(UR|UP|R|P)(\d+)\b")
LETTERS = {"R": "R", "UR": "U", "P": "P", "UP": "Q"}
ADDRESS = re.compile(r"(?:^|[ \]])\[([^\]]*)\]")


class Row(NamedTuple):
    key: int
    # Sorts the rows that ask for a bit before the one that takes the rest.
    is_default: bool
    text: str


def disassemble(tool: str, arch: str, words: Iterable[int]) -> dict[int, str]:
    """The text of each legal word. One illegal word voids a run, so they are dropped in turn."""
    legal = list(dict.fromkeys(words))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "words")
        while True:
            path.write_bytes(b"".join(word.to_bytes(16, "little") for word in legal))
            command = [tool, "-b", f"SM{arch}", "--no-dataflow", str(path)]
            run = subprocess.run(command, capture_output=True, text=True, check=False)
            if run.returncode == 0:
                rows = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", run.stdout)
                return {legal[int(offset, 16) // 16]: text for offset, text in rows}
            refused = {int(at, 16) // 16 for at in re.findall(r"address 0x(\w+)", run.stderr)}
            if not refused or "fatal" in run.stderr:
                sys.exit(f"{tool} failed on SM{arch}: {run.stderr[-500:]}")
            legal = [word for index, word in enumerate(legal) if index not in refused]


def mnemonic(text: str) -> str:
    return re.split(r"[. ]", re.sub(r"^@\S+\s+", "", text))[0]


def flips(word: int) -> list[int]:
    """The word with the second bit of each field flipped, and with the top of an immediate."""
    return [word ^ 2 << field for field in FIELDS] + [word ^ 1 << IMMEDIATE_TOP]


def operands(word: int, texts: dict[int, str]) -> set[str]:
    """Names the operand fields of a word. table.rs explains the names."""
    text = texts[word]
    found: set[str] = set()
    for field in FIELDS:
        flipped = word ^ 2 << field
        changed = texts.get(flipped)
        if changed is None or mnemonic(changed) != mnemonic(text):
            continue
        inside = "".join(ADDRESS.findall(changed))
        for kind, number in set(OPERAND.findall(changed)) - set(OPERAND.findall(text)):
            value = flipped >> field & (7 if "P" in kind else 63)
            if "P" in kind and int(number) == 7 - value:
                found.add(f"~{LETTERS[kind]}{field}")
            if int(number) != value:
                continue
            if field != GUARD or kind == "UP":
                found.add(f"{LETTERS[kind]}{field}")
            if (kind, number) in OPERAND.findall(inside):
                found.add(f"[{LETTERS[kind]}{field}]")
        if field in (32, 40) and re.search(r"\b0x2\b", inside):
            found.add(f"[{field}]")
    if " c[" in text:
        found.add("c")
    elif "[" not in text:
        ends = [texts.get(word ^ bit, text) for bit in (2 << 32, 1 << IMMEDIATE_TOP)]
        if all(end != text and without_numbers(end) == without_numbers(text) for end in ends):
            found.add("i")
    return found


def without_numbers(text: str) -> str:
    return re.sub(r" -?\d[\w.+-]*", "", text)


def survey(tool: str, arch: str) -> list[Row]:
    blanks = {key: BLANK | key & 0xFFF | key >> 12 << UNIFORM_FORM for key in range(0x2000)}
    texts = disassemble(tool, arch, (w ^ bits for w in blanks.values() for bits in MODIFIERS))
    firsts = {
        key: legal[0]
        for key, blank in blanks.items()
        if (legal := [blank ^ bits for bits in MODIFIERS if blank ^ bits in texts])
    }
    safe = [word for word in firsts.values() if mnemonic(texts[word]) not in FRAGILE]
    texts |= disassemble(tool, arch, (word | 1 << bit for word in safe for bit in RENAMING))
    samples = [(key, "", word) for key, word in firsts.items()]
    for key, word in firsts.items():
        for bit in RENAMING:
            if mnemonic(texts.get(word | 1 << bit, texts[word])) != mnemonic(texts[word]):
                samples.append((key, f"?{bit}", word | 1 << bit))

    def variants(key: int, word: int) -> set[int]:
        return {word, *(start | bits for start in (word, blanks[key]) for bits in REVEALING)}

    words = sorted(variant for key, _, word in samples for variant in variants(key, word))
    texts = disassemble(tool, arch, [*words, *(flip for word in words for flip in flips(word))])
    rows = []
    for key, condition, word in samples:
        name = mnemonic(texts[word])
        alike = [other for other in variants(key, word) if mnemonic(texts.get(other, "")) == name]
        fields = sorted({field for word in alike for field in operands(word, texts)})
        rows.append(Row(key, not condition, " ".join([name, *condition.split(), *fields])))
    return rows


def tool_for(arch: str, tools: list[str]) -> str:
    for tool in tools:
        if f"'SM{arch}'" in subprocess.check_output([tool, "--help"], text=True):
            return tool
    sys.exit(f"none of the disassemblers takes SM{arch}")


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    masks: dict[Row, int] = defaultdict(int)
    for index, arch in enumerate(ARCHITECTURES):
        for row in survey(tool_for(arch, sys.argv[1:]), arch):
            masks[row] |= 1 << index
    print("# Written by scripts/derive-sass-table.py. table.rs explains the columns.")
    for row, mask in sorted(masks.items()):
        print(f"{row.key:04x} {mask:03x} {row.text}")


if __name__ == "__main__":
    main()
