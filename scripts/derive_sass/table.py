"""Writes forms as the text that crates/pcmap-sass/src/table/ reads and explains."""

import hashlib
import re
from collections import defaultdict
from itertools import groupby
from pathlib import Path

from .form import KEY, Choice, Form, Number, Part, Term, bits_of, subsets
from .learn import REUSE

LONGEST_INLINE = 24
HEADING = "# Written by scripts/derive-sass-table. mod.rs explains the notation.\n"


def ranges(all_numbers: list[int], chosen: list[int]) -> str:
    """`chosen` as `1-3,7`, where a range runs over neighbours in `all_numbers`."""
    runs = [list(run) for is_in, run in groupby(all_numbers, set(chosen).__contains__) if is_in]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def bit_ranges(mask: int) -> str:
    return ranges(list(range(128)), bits_of(mask))


def term_text(term: Term) -> str:
    bits = bit_ranges((1 << term.width) - 1 << term.low)
    return bits + "s" * term.is_signed + (f"*{term.weight}" if term.weight != 1 else "")


def number_text(number: Number) -> str:
    words = [number.kind, *map(term_text, number.terms)]
    words += ["+pc"] * number.is_relative + [f"{number.constant:+}"] * (number.constant != 0)
    words += [f"!{setting >> bits_of(number.mask)[0]:x}" for setting in sorted(number.excluded)]
    return f"<{' '.join(words)}>"


class Table:
    def __init__(self, architectures: list[int]) -> None:
        self.architectures = architectures
        self.rows: dict[tuple[int, str, int], list[int]] = defaultdict(list)
        self.lists: dict[str, str] = {}

    def part_text(self, part: Part) -> str:
        if isinstance(part, str):
            return part
        return self.choice_text(part) if isinstance(part, Choice) else number_text(part)

    def choice_text(self, choice: Choice) -> str:
        texts = "/".join(choice.texts.get(bits, "?") for bits in subsets(choice.mask))
        texts = re.sub(r"(/\?)+$", "", texts)
        if len(texts) <= LONGEST_INLINE:
            return f"<{bit_ranges(choice.mask)}:{texts}>"
        first = next(iter(re.findall(r"\w+", texts)), "signs")
        name = f"{first}.{hashlib.sha1(texts.encode()).hexdigest()[:5]}"
        if self.lists.setdefault(name, texts) != texts:
            raise SystemExit(f"two lists are named {name}")
        return f"<{bit_ranges(choice.mask)}={name}>"

    def add(self, form: Form, sm: int) -> None:
        template = "".join(map(self.part_text, form.parts)).replace("+<x>]", "]")
        template = template.replace("@<15:/!><P 12-14> ", "@P ").replace(
            "@<15:/!><UP 12-14> ", "@UP "
        )
        # A constant that is no ordinary number gets back the space that `normalize` took.
        template = re.sub(r"([+-](?:[QS]NAN|INF)|-0\.0),", r"\1 ,", template)
        if form.ignored & ~REUSE:
            template += f" ; {bit_ranges(form.ignored & ~REUSE)}"
        self.rows[form.seed & KEY, template, form.seed & form.fixed].append(sm)

    def write(self, folder: Path) -> None:
        rows = (
            f"{key:03x} {ranges(self.architectures, sms)} {fixed >> 12:x} {template}\n"
            for (key, template, fixed), sms in sorted(self.rows.items())
        )
        listed = " ".join(map(str, self.architectures))
        (folder / "forms.txt").write_text(f"{HEADING}# Architectures: {listed}\n{''.join(rows)}")
        lists = (f"{name} {texts}\n" for name, texts in sorted(self.lists.items()))
        (folder / "lists.txt").write_text(HEADING + "".join(lists))
