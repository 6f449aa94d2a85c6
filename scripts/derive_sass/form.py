"""A form: the words that share some fixed bits, and a template that spells each of them."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from .text import FLOATS, float_text, zero_register

ALL = (1 << 128) - 1
KEY = 0xFFF
# Stalls and scoreboards, which the text never shows.
SCHEDULING = (1 << 122) - (1 << 105)


def mask_of(bits: Iterable[int]) -> int:
    return sum(1 << bit for bit in set(bits))


def bits_of(mask: int) -> list[int]:
    return [bit for bit in range(128) if mask >> bit & 1]


def subsets(mask: int) -> list[int]:
    found = [0]
    for bit in bits_of(mask):
        found += [subset | 1 << bit for subset in found]
    return found


class Term(NamedTuple):
    """A run of bits, read as a number and multiplied."""

    low: int
    width: int
    weight: int
    is_signed: bool = False

    def value(self, word: int) -> int:
        value = word >> self.low & (1 << self.width) - 1
        if self.is_signed and value >> self.width - 1:
            value -= 1 << self.width
        return value * self.weight


@dataclass(frozen=True)
class Number:
    """A register's number, an integer or a float."""

    kind: str
    terms: tuple[Term, ...]
    constant: int = 0
    is_relative: bool = False
    # Settings of its bits at which the text has another shape, as where PT or 0 is left out.
    excluded: tuple[int, ...] = ()

    @cached_property
    def mask(self) -> int:
        return sum((1 << term.width) - 1 << term.low for term in self.terms)

    @cached_property
    def zero(self) -> int:
        """Its bits where it is RZ, PT or 0."""
        is_register = zero_register(self.kind, 0) is not None
        return self.mask if is_register and self.terms and self.terms[0].weight > 0 else 0

    @cached_property
    def notable(self) -> list[int]:
        """Settings that may be a default, which is not printed, and that chance would miss."""
        settings = [self.mask, 0]
        if self.kind == "x" and not self.is_relative:
            bits = bits_of(self.mask)
            lows = [mask_of(bits[:count]) for count in (*range(1, 9), 16)]
            settings += subsets(self.mask) if len(bits) <= 4 else lows
        return settings

    def text(self, word: int, address: int, sm: int) -> str:
        value = self.constant + address * self.is_relative
        for term in self.terms:
            value += term.value(word)
        if self.kind == "x":
            return hex(value)
        if self.kind in FLOATS:
            return float_text(self.kind, value)
        zero = zero_register(self.kind, sm)
        return zero[1] if zero and value == zero[0] else f"{self.kind}{value}"


@dataclass(frozen=True)
class Choice:
    """Text that some bits select. A setting of them that is not in `texts` is not known."""

    mask: int
    texts: dict[int, str]


Part = str | Number | Choice


@dataclass(frozen=True)
class Form:
    seed: int
    parts: tuple[Part, ...]
    # Bits that vary in real code and do not show in the text.
    ignored: int

    @cached_property
    def numbers(self) -> list[Number]:
        return [part for part in self.parts if isinstance(part, Number) and part.mask]

    @cached_property
    def choices(self) -> list[Choice]:
        return list({part.mask: part for part in self.parts if isinstance(part, Choice)}.values())

    @cached_property
    def fields(self) -> list[int]:
        """The masks of all that can vary."""
        masks = [part.mask for part in self.numbers] + [part.mask for part in self.choices]
        return [mask for mask in dict.fromkeys([*masks, self.ignored]) if mask]

    @cached_property
    def fixed(self) -> int:
        fixed = ALL & ~SCHEDULING
        for mask in self.fields:
            fixed &= ~mask
        return fixed

    def covers(self, word: int) -> bool:
        return (
            not (word ^ self.seed) & self.fixed
            and all(word & choice.mask in choice.texts for choice in self.choices)
            and not any(word & number.mask in number.excluded for number in self.numbers)
        )

    def text(self, word: int, address: int, sm: int) -> str:
        pieces = []
        for part in self.parts:
            if isinstance(part, str):
                pieces.append(part)
            elif isinstance(part, Choice):
                pieces.append(part.texts[word & part.mask])
            else:
                pieces.append(part.text(word, address, sm))
        return "".join(pieces).removeprefix("@PT ").removeprefix("@UPT ")

    def pin(self, mask: int) -> "Form":
        """The form with a field fixed as it is in the seed."""

        def pinned(part: Part) -> Part:
            if isinstance(part, str) or not part.mask & mask:
                return part
            if isinstance(part, Choice):
                return part.texts[self.seed & part.mask]
            constant = part.constant + sum(term.value(self.seed) for term in part.terms)
            return Number(part.kind, (), constant, part.is_relative)

        return Form(self.seed, tuple(map(pinned, self.parts)), self.ignored & ~mask)

    def without(self, number: Number, setting: int) -> "Form":
        excluding = replace(number, excluded=(*number.excluded, setting))
        return replace(self, parts=tuple(excluding if p == number else p for p in self.parts))

    @cached_property
    def samples(self) -> list[int]:
        """Words to try it on: each number at its notable values, then random ones with every choice."""
        return [word for word in dict.fromkeys(self.draw()) if self.covers(word)]

    def draw(self) -> Iterator[int]:
        yield self.seed
        for number in self.numbers:
            yield from (self.seed & ~number.mask | setting for setting in number.notable)
        chance = random.Random(self.seed)
        settings = [list(choice.texts) for choice in self.choices]
        *_, second, first = sorted([1, 1, *map(len, settings)])
        for index in range(max(48, first, min(192, 2 * first * second))):
            word = self.seed & ~self.ignored | chance.getrandbits(128) & self.ignored
            for choice, each in zip(self.choices, settings):
                if index % len(each) == 0:
                    chance.shuffle(each)
                word = word & ~choice.mask | each[index % len(each)]
            for number in self.numbers:
                is_zero = number.zero not in number.excluded and chance.random() < 0.3
                bits = number.zero if is_zero else chance.getrandbits(128) & number.mask
                word = word & ~number.mask | bits
            yield word
