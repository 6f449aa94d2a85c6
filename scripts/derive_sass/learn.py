"""Grows one word into a form, by flipping its bits and reading the changes in its text."""

from collections.abc import Sequence
from functools import cmp_to_key
from itertools import combinations
from typing import NamedTuple

from .form import ALL, KEY, SCHEDULING, Choice, Form, Number, Part, Term, bits_of, mask_of, subsets
from .oracle import Answer, Inquiry
from .text import FLOATS, MEANINGLESS, Site, Text, float_text, split, zero_register

FLIPPED = bits_of(ALL & ~KEY & ~SCHEDULING)
REUSE = 0xF << 122
MODIFIERS = (1 << 105) - (1 << 72)
# Two bits of the wait mask. They change no text, so they show what moves with the address.
IDLE = [116, 117]
WIDEST_CHOICE = 8
MOST_REPAIRS = 8


class Lesson(NamedTuple):
    form: Form | None
    # Words near the seed whose text has another skeleton.
    neighbours: list[int]
    # Words that the form had to give up.
    exceptions: list[int]
    # Words that no single legal flip leads to.
    leaps: list[int]


class Edit(NamedTuple):
    """The decorations that take the place of a span of the seed's, at one site."""

    start: int
    end: int
    inserted: Site


def learn(seed: int, varying: int, sm: int) -> Inquiry[Lesson]:
    """`varying` has the bits that real words like this one may have either way."""
    bits = IDLE + FLIPPED
    answer, *answers = yield [seed, *(seed ^ 1 << bit for bit in bits)]
    text = split(answer.text, sm)
    assert text, "a seed is legal"
    texts = {bit: split(other.text, sm) for bit, other in zip(bits, answers)}
    alike = {bit: t for bit, t in texts.items() if t and t.skeleton == text.skeleton}
    neighbours = [seed ^ 1 << bit for bit, t in texts.items() if t and bit not in alike]

    addresses = {bit: other.address for bit, other in zip(bits, answers)}
    relative = {
        index
        for bit in IDLE
        if bit in alike
        for index, number in enumerate(alike[bit].numbers)
        if number != text.numbers[index]
    }
    text = at_zero(text, relative, answer.address)
    alike = {
        bit: at_zero(t, relative, addresses[bit]) for bit, t in alike.items() if bit not in IDLE
    }
    numbers = find_numbers(seed, text, alike, relative, sm)

    taken = mask_of(bit for n in numbers if isinstance(n, Number) for bit in bits_of(n.mask))
    kept = {
        bit: t for bit, t in alike.items() if t.numbers == text.numbers and not taken >> bit & 1
    }
    decorating = [bit for bit, t in kept.items() if t.sites != text.sites]
    silent = [bit for bit, t in kept.items() if t.sites == text.sites]
    # A bit that alone is illegal or does nothing may still belong to the field beside it.
    doubtful = [bit for bit in FLIPPED if texts[bit] is None or bit in silent]
    doubtful = [bit for bit in doubtful if not REUSE >> bit & 1]
    illegal = [bit for bit in doubtful if texts[bit] is None and MODIFIERS >> bit & 1]
    decorations = Decorations(seed, text, relative, sm)
    yield from decorations.find(decorating, doubtful, illegal)

    ignored = mask_of(silent) & (varying | REUSE) & ~decorations.mask()
    parts: list[Part] = []
    rest = iter(numbers)
    for site, piece in enumerate([*text.skeleton, ""]):
        parts += [*decorations.parts(site), next(rest) if piece.startswith("#") else piece]
    form, exceptions = yield from repair(Form(seed, tuple(filter(None, parts)), ignored), sm)
    unnamed = [bit for bit, other in zip(bits, answers) if other.text == MEANINGLESS]
    return Lesson(form, neighbours, exceptions, leaps(seed, unnamed, decorating))


def leaps(seed: int, unnamed: list[int], decorating: list[int]) -> list[int]:
    """Few settings of some fields have a name, so two bits must flip to get from one to another."""
    near = {other for bit in unnamed for other in (bit - 1, bit + 1) if other in FLIPPED}
    partners = sorted({*unnamed, *near, *decorating} - {15, *bits_of(REUSE)})
    return sorted({seed ^ mask_of((a, b)) for a in unnamed for b in partners if a != b})


def at_zero(text: Text, relative: set[int], address: int) -> Text:
    """The text as it would be at address 0."""
    if not relative:
        return text
    numbers = (int(n) - address if i in relative else n for i, n in enumerate(text.numbers))
    return text._replace(numbers=tuple(numbers))


def find_numbers(
    seed: int, text: Text, flips: dict[int, Text], relative: set[int], sm: int
) -> list[Number | str]:
    flips = {bit: other for bit, other in flips.items() if other.sites == text.sites}
    # For each number, what each bit adds to it.
    weights: list[dict[int, int]] = [{} for _ in text.numbers]
    for bit, other in flips.items():
        pairs = enumerate(zip(text.numbers, other.numbers))
        changes = {index: (old, new) for index, (old, new) in pairs if old != new}
        steps = {
            index: (new - old) * (-1 if seed >> bit & 1 else 1)
            for index, (old, new) in changes.items()
            if isinstance(old, int) and isinstance(new, int)
        }
        if len(steps) == len(changes) and all(step.bit_count() == 1 for step in steps.values()):
            for index, step in steps.items():
                weights[index][bit] = step
    numbers: list[Number | str] = []
    for index, (kind, value) in enumerate(zip(text.kinds(), text.numbers)):
        if isinstance(value, str):
            numbers.append(find_float(seed, index, flips) or value)
        else:
            zero, _ = zero_register(kind, sm) or (0, "")
            hidden = hidden_bit(seed, weights[index], zero - value)
            terms = runs(weights[index] | {b: w for b, w in hidden.items() if b not in flips})
            constant = value - sum(term.value(seed) for term in terms)
            numbers.append(Number(kind, terms, constant, index in relative))
    return numbers


def hidden_bit(seed: int, weights: dict[int, int], to_zero: int) -> dict[int, int]:
    """The bit whose flip makes a number PT or 0, so that its operand may vanish from the text."""
    if to_zero.bit_count() != 1 or not weights:
        return {}
    steps = {bit: to_zero.bit_length() - weight.bit_length() for bit, weight in weights.items()}
    nearest = min(steps, key=lambda bit: abs(steps[bit]))
    bit = nearest + steps[nearest]
    return {bit: -to_zero if seed >> bit & 1 else to_zero} if bit in FLIPPED else {}


def runs(weights: dict[int, int]) -> tuple[Term, ...]:
    terms: list[Term] = []
    for bit, weight in sorted(weights.items()):
        last = terms[-1] if terms else None
        is_next = last and not last.is_signed and last.low + last.width == bit
        if last and is_next and abs(weight) == abs(last.weight) << last.width:
            terms[-1] = Term(last.low, last.width + 1, last.weight, weight * last.weight < 0)
        else:
            terms.append(Term(bit, 1, weight))
    return tuple(terms)


def find_float(seed: int, index: int, flips: dict[int, Text]) -> Number | None:
    for kind, (exponent, fraction) in FLOATS.items():
        for low in (32, 48):
            term = Term(low, 1 + exponent + fraction, 1)
            if all(
                bit in flips
                and flips[bit].numbers[index] == float_text(kind, term.value(seed ^ 1 << bit))
                for bit in range(low, low + term.width)
            ):
                return Number(kind, (term,))
    return None


def span(seed: Site, others: Sequence[Site]) -> tuple[int, int]:
    """How many decorations at the start, and at the end, are the same in all."""
    sites = [seed, *others]
    shortest = min(map(len, sites))
    start = next((i for i in range(shortest) if any(s[i] != seed[i] for s in sites)), shortest)
    rest = range(1, shortest - start + 1)
    end = next((i - 1 for i in rest if any(s[-i] != seed[-i] for s in sites)), len(rest))
    return start, end


def edit(seed: Site, other: Site) -> Edit:
    start, end = span(seed, [other])
    return Edit(start, len(seed) - end, other[start : len(other) - end])


def in_order(seed: Site, first: Site, second: Site) -> Site | None:
    """The seed with both changes made, if the first lies before the second."""
    if seed in (first, second):
        return second if first == seed else first
    a, b = edit(seed, first), edit(seed, second)
    if a.end > b.start:
        return None
    return seed[: a.start] + a.inserted + seed[a.end : b.start] + b.inserted + seed[b.end :]


class Decorations:
    """Finds which bits choose the modifiers, signs and names, and which of them act together."""

    def __init__(self, seed: int, text: Text, relative: set[int], sm: int) -> None:
        self.seed, self.text, self.relative, self.sm = seed, text, relative, sm
        # By the bits flipped: the decorations, unless something else changed too.
        self.seen: dict[int, tuple[Site, ...]] = {0: text.sites}
        # For each site, the spans of the seed's decorations that a choice takes over.
        self.spans: list[list[tuple[int, int, Choice]]] = [[] for _ in text.sites]

    def look(self, flips: list[int]) -> Inquiry[None]:
        answers = yield [self.seed ^ flip for flip in flips]
        for flip, answer in zip(flips, answers):
            other = split(answer.text, self.sm)
            if not other or other.skeleton != self.text.skeleton:
                continue
            if at_zero(other, self.relative, answer.address).numbers == self.text.numbers:
                self.seen[flip] = other.sites

    def find(self, decorating: list[int], doubtful: list[int], illegal: list[int]) -> Inquiry[None]:
        pairs = list(combinations(decorating, 2))
        pairs += [(a, b) for a in decorating for b in doubtful if abs(a - b) <= 2]
        # A field that was widened has its new bits wherever there was room.
        distant = [(a, b) for a in decorating for b in illegal if abs(a - b) > 2]
        singles = sorted({bit for pair in pairs + distant for bit in pair} | set(decorating))
        yield from self.look([1 << bit for bit in singles] + list(map(mask_of, pairs + distant)))
        groups = [1 << bit for bit in decorating]
        for pair in pairs + distant:
            joined = [group for group in groups if group & mask_of(pair)]
            whole = sum(joined) | mask_of(pair)
            has_room = pair not in distant or whole.bit_count() <= WIDEST_CHOICE
            if has_room and not self.are_independent(*pair):
                groups = [group for group in groups if group not in joined] + [whole]
        groups = [mask_of(bits_of(group)[:WIDEST_CHOICE]) for group in sorted(groups)]
        yield from self.look([flip for group in groups for flip in subsets(group)])
        for group in sorted(groups, key=int.bit_count, reverse=True):
            self.place(group)

    def are_independent(self, a: int, b: int) -> bool:
        first, second, both = (self.seen.get(flip) for flip in (1 << a, 1 << b, 1 << a | 1 << b))
        if first is None or second is None or both is None:
            return second is None and both is None
        return all(
            together in (in_order(seed, x, y), in_order(seed, y, x))
            for seed, x, y, together in zip(self.text.sites, first, second, both)
        )

    def place(self, group: int) -> None:
        """Makes choices of a group, unless it changes what a wider one does. Then it stays fixed."""
        settings = {flip: self.seen[flip] for flip in subsets(group) if flip in self.seen}
        placed = {}
        for site, seed in enumerate(self.text.sites):
            seen = {(self.seed ^ flip) & group: sites[site] for flip, sites in settings.items()}
            if set(seen.values()) == {seed}:
                continue
            start, kept = span(seed, list(seen.values()))
            end = len(seed) - kept
            if any(start < other_end and other < end for other, other_end, _ in self.spans[site]):
                return
            texts = {bits: "".join(it[start : len(it) - kept]) for bits, it in sorted(seen.items())}
            placed[site] = (start, end, Choice(group, texts))
        for site, entry in placed.items():
            self.spans[site].append(entry)

    def mask(self) -> int:
        return sum({choice.mask for spans in self.spans for *_, choice in spans})

    def parts(self, site: int) -> list[Part]:
        seed = self.text.sites[site]

        def compare(a: tuple[int, int, Choice], b: tuple[int, int, Choice]) -> int:
            if a[:2] != b[:2]:
                return -1 if a[:2] < b[:2] else 1
            # Both insert at one place, and only a word with both tells their order.
            for x in bits_of(a[2].mask):
                for y in bits_of(b[2].mask):
                    seen = [self.seen.get(flip) for flip in (1 << x, 1 << y, 1 << x | 1 << y)]
                    sites = [each[site] for each in seen if each and each[site] != seed]
                    if len(sites) == 3:
                        return -1 if in_order(seed, sites[0], sites[1]) == sites[2] else 1
            return 0

        parts: list[Part] = []
        done = 0
        for start, end, choice in sorted(self.spans[site], key=cmp_to_key(compare)):
            parts += ["".join(seed[done:start]), choice]
            done = end
        return [*parts, "".join(seed[done:])]


def is_wrong(form: Form, word: int, answer: Answer, sm: int) -> bool:
    return bool(answer.text) and answer.text != form.text(word, answer.address, sm)


def repair(form: Form, sm: int) -> Inquiry[tuple[Form | None, list[int]]]:
    """Narrows a form until it spells all its samples as nvdisasm does. Also gives what it lost."""
    exceptions: list[int] = []
    for _ in range(MOST_REPAIRS):
        answers = yield form.samples
        wrong = [word for word, it in zip(form.samples, answers) if is_wrong(form, word, it, sm)]
        if not wrong:
            return form, exceptions
        # The fields at fault in a word are those that mend it when they are put back.
        wrong.sort(key=lambda word: sum(bool((word ^ form.seed) & mask) for mask in form.fields))
        trials = [
            (word, mask, word & ~mask | form.seed & mask)
            for word in wrong[:8]
            for mask in form.fields
            if (word ^ form.seed) & mask
        ]
        answers = yield [mended for *_, mended in trials]
        faults: dict[int, list[int]] = {}
        for (word, mask, mended), answer in zip(trials, answers):
            if answer.text and form.covers(mended) and not is_wrong(form, mended, answer, sm):
                faults.setdefault(word, []).append(mask)
        if not faults:
            break
        for word, masks in faults.items():
            if form.covers(word):
                form = narrow(form, word, masks)
                exceptions.append(form.seed & ~sum(masks) | word & sum(masks))
    return None, exceptions


def narrow(form: Form, word: int, faults: list[int]) -> Form:
    """Gives up the least that keeps a word out."""
    if form.ignored in faults:
        return form.pin(form.ignored & ~REUSE or REUSE)
    numbers = [number for number in form.numbers if number.mask in faults]
    for number in numbers:
        if word & number.mask == number.zero:
            return form.without(number, number.zero)
    for number in numbers if len(faults) == 1 else []:
        is_default = number.kind == "x" and word & number.mask in number.notable
        # Three bits name one of six scoreboards.
        if (is_default or number.kind == "SB") and len(number.excluded) < 2:
            return form.without(number, word & number.mask)
    choices = [mask for mask in faults if all(mask != number.mask for number in numbers)]
    return form.pin(min(choices or faults, key=int.bit_count))
