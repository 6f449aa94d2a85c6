"""Finds the forms of one architecture."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from .form import KEY, Form, bits_of
from .learn import is_wrong, learn
from .oracle import Inquiry, Oracle
from .seeds import GUARD, OPCODE, blank_words
from .text import Text, split

MOST_WAVES = 12
WAVES_OF_LEAPS = 2
# Their carries come and go with their modifiers, and libraries show only some of the combinations.
SUMS = {"IADD", "IADD3", "IMAD", "LEA", "UIADD3", "UIMAD", "ULEA"}
# No CUDA program has these, and flipping the bits of some makes nvdisasm give up.
GRAPHICS = {"AL2P", "ALD", "AST", "IPA", "ISBERD", "ISBEWR", "LDTRAM", "OUT", "PIXLD"}


def shape(word: int, text: Text) -> Hashable:
    return word & KEY, text.skeleton


def mnemonic(word: int, text: Text) -> Hashable:
    return shape(word, text), text.sites[text.skeleton.index(text.opcode) + 1]


class Survey:
    def __init__(self, oracle: Oracle, sm: int, elsewhere: dict[int, int]) -> None:
        """`elsewhere` has, for each key, the modifier bits set in any architecture's real words."""
        self.oracle, self.sm, self.elsewhere = oracle, sm, elsewhere
        self.forms: dict[int, list[Form]] = defaultdict(list)
        # For each form, by its seed, how many of its samples nvdisasm refuses.
        self.refusals: dict[int, int] = {}
        self.varying: dict[Hashable, int] = defaultdict(int)
        self.tried: set[int] = set()
        self.neighbours: list[int] = []
        self.exceptions: list[int] = []
        self.leaps: list[int] = []

    def all_forms(self) -> list[Form]:
        return [form for forms in self.forms.values() for form in forms]

    def covers(self, word: int) -> bool:
        return any(form.covers(word) for form in self.forms[word & KEY])

    def add(self, form: Form) -> None:
        """Keeps a form if it adds anything, and drops those that it makes needless."""
        forms = self.forms[form.seed & KEY]
        if not any(includes(other, form) for other in forms):
            forms[:] = [other for other in forms if not includes(form, other)] + [form]
            self.refusals[form.seed] = sum(not it.text for it in self.oracle.ask(form.samples))

    def inherit(self, earlier: "Survey") -> list[int]:
        """Takes the forms that still hold, and gives the seeds of the rest."""

        def holds(form: Form) -> Inquiry[bool]:
            for words in (form.samples[:4], form.samples):
                answers = yield words
                if (
                    not answers[0].text
                    or sum(not it.text for it in answers) > earlier.refusals[form.seed]
                ):
                    return False
                if any(is_wrong(form, word, it, self.sm) for word, it in zip(words, answers)):
                    return False
            return True

        forms = earlier.all_forms()
        verdicts = self.oracle.run([holds(form) for form in forms])
        for form, verdict in zip(forms, verdicts):
            if verdict:
                self.add(form)
        return [form.seed for form, verdict in zip(forms, verdicts) if not verdict]

    def read(self, words: Iterable[int]) -> dict[int, Text]:
        """The legal ones, with their texts. A few instructions can have no guard."""
        words = list(words)
        answers = self.oracle.ask(words)
        words = [word if it.text else word & ~GUARD | 7 << 12 for word, it in zip(words, answers)]
        texts = (split(answer.text, self.sm) for answer in self.oracle.ask(words))
        return {w: text for w, text in zip(words, texts) if text and text.opcode not in GRAPHICS}

    def learn_from(self, seeds: dict[int, Text], kind: Callable[[int, Text], Hashable]) -> None:
        """Learns from one seed of each kind: the one with the fewest RZs and zeros."""
        chosen: dict[Hashable, int] = {}
        for word in sorted(
            seeds, key=lambda w: sum(n in (0, 7, 63, 255) for n in seeds[w].numbers)
        ):
            chosen.setdefault(kind(word, seeds[word]), word)
        words = list(chosen.values())
        self.tried.update(words)
        inquiries = [learn(word, self.unsettled(word, seeds[word]), self.sm) for word in words]
        for form, neighbours, exceptions, leaps in self.oracle.run(inquiries):
            self.leaps += leaps
            self.neighbours += neighbours
            self.exceptions += exceptions
            if form:
                self.add(form)

    def unsettled(self, word: int, text: Text) -> int:
        """The bits that real words like this one may have either way.

        The compiler goes on setting a modifier's bit after nvdisasm has ceased to print it. So where
        no real word shows its habit, it may set whatever it does on other architectures.
        """
        return self.varying.get(shape(word, text), self.elsewhere.get(word & KEY, 0))

    def open_seeds(self, seeds: dict[int, Text]) -> dict[int, Text]:
        return {w: text for w, text in seeds.items() if w not in self.tried and not self.covers(w)}

    def cover(self, words: list[int]) -> list[str]:
        """Learns until every word of real code is known, and gives the text of those that are not."""
        seeds = self.read(words)
        first: dict[Hashable, int] = {}
        for word, text in seeds.items():
            self.varying[shape(word, text)] |= word ^ first.setdefault(shape(word, text), word)
        pending = seeds
        for wave in range(MOST_WAVES):
            if pending := self.open_seeds(pending):
                self.learn_from(pending, shape if wave < 2 else mnemonic)
        left = [word for word in seeds if not self.covers(word)]
        return [f"{word:032x} {it.text}" for word, it in zip(left, self.oracle.ask(left))]

    def widen(self, words: list[int], kind: Callable[[int, Text], Hashable]) -> None:
        """Learns from made-up words, but only from those of a kind that no form has."""
        seeds = self.read(words)
        forms = self.read(form.seed for form in self.all_forms())
        known = {kind(word, text) for word, text in (forms | seeds).items() if self.covers(word)}
        new = {w: text for w, text in self.open_seeds(seeds).items() if kind(w, text) not in known}
        self.learn_from(new, kind)

    def explore(self, foreign: list[int]) -> None:
        """Tries other architectures' words, blank ones, and the neighbours of all that was learnt."""
        self.widen(foreign, shape)
        self.widen(foreign, mnemonic)
        self.widen(blank_words(self.oracle, self.sm), shape)
        self.widen(self.siblings(), shape)
        self.widen(self.cousins(), shape)
        for _ in range(2):
            neighbours, self.neighbours = self.neighbours, []
            self.widen(neighbours, shape)
            self.widen(
                [w for w, text in self.read(neighbours).items() if text.opcode in SUMS], mnemonic
            )
        self.learn_from(self.open_seeds(self.read(self.exceptions)), shape)
        pending = self.read(self.leaps)
        for _ in range(WAVES_OF_LEAPS):
            pending = self.open_seeds(pending)
            self.learn_from(pending, shape)

    def siblings(self) -> list[int]:
        """Known words with another kind of second operand, for the kinds that have no form yet."""
        bare = (
            form.seed & ~sum({number.mask for number in form.numbers}) for form in self.all_forms()
        )
        words = [word & ~(7 << 9) | kind << 9 for word in bare for kind in range(8)]
        return [word for word in words if not self.forms[word & KEY]]

    def cousins(self) -> list[int]:
        """Known words under a known key one bit away. Related opcodes lay out operands alike."""
        words = (form.seed ^ 1 << bit for form in self.all_forms() for bit in bits_of(OPCODE))
        return [word for word in words if self.forms.get(word & KEY)]


def includes(wide: Form, narrow: Form) -> bool:
    return not wide.fixed & ~narrow.fixed and all(map(wide.covers, narrow.samples))
