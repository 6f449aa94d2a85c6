"""Splits an instruction's text into its skeleton, its numbers and its decorations."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

# These follow from the operands' values, and the decoder adds them by rule.
ALIAS = re.compile(r"(?<=\bIMAD)\.(?:MOV|SHL|IADD)\b")
NO_OFFSET = re.compile(r"(\[U?R[\w.]+(?:\+UR[\w.]+)?)\]")
MEANINGLESS = "?"

PIECE = re.compile(
    r"(?P<register>(?:UR|UP|R|P|SB|B)\d+\b|U?RZ\b|U?PT\b)"
    r"|(?P<x>-?0x[0-9a-f]+)"
    r"|(?P<float>[-+]?(?:\d+(?:\.\d+)?(?:e[-+]\d+)?|INF|[QS]NAN)(?![\w.]))"
    r"|(?P<fixed>\w*\[|, |[\] +@,])"
    r"|(?P<decoration>\{.*?\}|\.?\w+|.)"
)

Site = tuple[str, ...]


class Text(NamedTuple):
    opcode: str
    # The opcode, the punctuation, and `#R`, `#x` or the like for each number.
    skeleton: tuple[str, ...]
    # The modifiers, signs and names before each part of the skeleton, and after the last.
    sites: tuple[Site, ...]
    # Floats stay as they were printed.
    numbers: tuple[int | str, ...]

    def kinds(self) -> list[str]:
        return [part[1:] for part in self.skeleton if part[0] == "#"]


def normalize(text: str) -> str:
    """Spells every address with an offset. Text that names no real instruction becomes `?`."""
    if "INVALID" in text or "?" in text or "+0x0]" in text:
        return MEANINGLESS
    if "IMAD." in text:
        text = ALIAS.sub("", text)
    if "[" in text:
        text = NO_OFFSET.sub(r"\1+0x0]", text)
    return " ".join(text.split()).replace(" ,", ",")


def zero_register(kind: str, sm: int) -> tuple[int, str] | None:
    """The number and name of the register of this kind that holds a constant."""
    match kind:
        case "R":
            return 255, "RZ"
        case "UR":
            return 255 if sm >= 100 else 63, "URZ"
        case "P" | "UP":
            return 7, kind + "T"
    return None


@lru_cache(1 << 18)
def split(text: str, sm: int) -> Text | None:
    if text in ("", MEANINGLESS):
        return None
    opcode = ""
    skeleton: list[str] = []
    sites: list[Site] = [()]
    numbers: list[int | str] = []
    for match in PIECE.finditer(text):
        group, piece = match.lastgroup, match[0]
        if group == "decoration" and (opcode or piece == "!"):
            sites[-1] += (piece,)
            continue
        if group == "decoration":
            opcode = piece
        elif group == "register":
            kind = piece.rstrip("0123456789ZT")
            digits, zero = piece[len(kind) :], zero_register(kind, sm)
            numbers.append(zero[0] if zero and piece == zero[1] else int(digits))
            piece = "#" + kind
        elif group != "fixed":
            numbers.append(int(piece, 16) if group == "x" else piece)
            piece = f"#{group}"
        skeleton.append(piece)
        sites.append(())
    return Text(opcode, tuple(skeleton), tuple(sites), tuple(numbers))


# The bits of the exponent and of the fraction. `f64` is a double's upper half.
FLOATS = {"f32": (8, 23), "f64": (11, 20), "f16": (5, 10), "bf16": (8, 7)}


def float_text(kind: str, bits: int) -> str:
    exponent_bits, fraction_bits = FLOATS[kind]
    fraction = bits & (1 << fraction_bits) - 1
    top = (1 << exponent_bits) - 1
    exponent = bits >> fraction_bits & top
    sign = "-" if bits >> exponent_bits + fraction_bits else ""
    if exponent == top:
        name = "INF" if not fraction else "QNAN" if fraction >> fraction_bits - 1 else "SNAN"
        return (sign or "+") + name
    significand = fraction | (exponent > 0) << fraction_bits
    value = math.ldexp(significand, max(exponent, 1) - top // 2 - fraction_bits)
    if value == 0:
        return "-0.0" if sign else "0"
    return sign + format(value, ".20e" if value >= 1e9 else ".20g")
