"""The words that learning starts from: those of real code, and a blank one for each opcode."""

import json
import random
import struct
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

from .form import ALL, KEY, SCHEDULING, mask_of, subsets
from .learn import MODIFIERS, REUSE
from .oracle import Oracle
from .text import split

GUARD = 0xF << 12
# The stall, the yield flag and the wait mask. With the flag clear, `.reuse` is not printed.
TIMING = 0x1F << 105 | 0x3F << 116
PLAIN_TIMING = 0x12 << 105
NO_SCOREBOARDS = 0x3F << 110
# The opcode and where most modifiers are. Words that agree in these are much alike.
SIGNATURE = KEY | MODIFIERS
# The key without the bits that give its operands' kinds.
OPCODE = 0x1FF
# Where an atomic names what it does.
OPERATION = 0xF << 87
WORDS_OF_A_SIGNATURE = 16
BYTES_OF_A_CUBIN = 1 << 20


def plain(word: int) -> int:
    """The word under the guard P0, so that a guard is printed, and with plain scheduling."""
    return word & ~(GUARD | TIMING | REUSE) | PLAIN_TIMING


def code_of(cubin: bytes) -> tuple[int, bytes]:
    """The architecture and the code."""
    table, flags = struct.unpack_from("<QI", cubin, 0x28)
    count = (
        struct.unpack_from("<H", cubin, 0x3C)[0] or struct.unpack_from("<Q", cubin, table + 32)[0]
    )
    headers = struct.iter_unpack("<IIQQQQ24x", cubin[table : table + 64 * count])
    code = (cubin[at : at + size] for _, kind, use, _, at, size in headers if kind == 1 and use & 4)
    return (flags >> 8 if cubin[8] >= 8 else flags) & 0xFF, b"".join(code)


def distinct_words(code: bytes) -> Iterator[int]:
    """Those that differ in more than guard, result and scheduling. Large code is sampled."""
    page = 4096
    step = page * (1 + len(code) // BYTES_OF_A_CUBIN)
    code = b"".join(code[at : at + page] for at in range(0, len(code), step))
    kept = ALL & ~(GUARD | 0xFF << 16 | SCHEDULING | REUSE)
    mask = int.from_bytes(kept.to_bytes(16, "little") * (len(code) // 16), "little")
    masked = (int.from_bytes(code, "little") & mask).to_bytes(len(code), "little")
    words = dict(zip(struct.iter_unpack("16s", masked), struct.iter_unpack("16s", code)))
    return (int.from_bytes(word, "little") for (word,) in words.values())


def sample_folder(folder: Path) -> dict[int, list[int]]:
    """For each architecture, a few words of every signature."""
    chance = random.Random(0)
    kept: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    counts: dict[int, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for path in sorted(folder.glob("*.cubin")):
        sm, code = code_of(path.read_bytes())
        for word in distinct_words(code) if sm >= 70 else ():
            signature = word & SIGNATURE
            counts[sm][signature] += 1
            words = kept[sm][signature]
            if len(words) < WORDS_OF_A_SIGNATURE:
                words.append(word)
            elif (slot := int(chance.random() * counts[sm][signature])) < len(words):
                words[slot] = word
    return {sm: [word for words in each.values() for word in words] for sm, each in kept.items()}


def real_words(code: Path, cache: Path) -> dict[int, list[int]]:
    """From each folder of cubins in `code`. A folder is read again when it has changed."""
    found: dict[int, set[int]] = defaultdict(set)
    cache.mkdir(parents=True, exist_ok=True)
    for folder in sorted(code.iterdir()):
        saved = cache / f"{folder.name}.words.json"
        if not saved.exists() or saved.stat().st_mtime < folder.stat().st_mtime:
            saved.write_text(json.dumps(sample_folder(folder)))
        for sm, words in json.loads(saved.read_text()).items():
            found[int(sm)].update(map(plain, words))
    return {sm: sorted(words) for sm, words in found.items()}


def blank_words(oracle: Oracle, sm: int) -> list[int]:
    """For each opcode that nvdisasm names, a legal word with as few bits set as can be found."""
    blanks = [plain(key | form << 91 | NO_SCOREBOARDS) for key in range(KEY + 1) for form in (0, 1)]
    named = {word: answer.text for word, answer in zip(blanks, oracle.ask(blanks)) if answer.text}
    # Some variants of an opcode exist for only a few operations, and 0 is not among them.
    keys = {word & KEY for word in named}
    opcodes = {key & OPCODE for key in keys}
    refused = [word for word in blanks if word & OPCODE in opcodes and word & KEY not in keys]
    others = [word | bits for word in refused for bits in subsets(OPERATION)[1:]]
    named |= {word: it.text for word, it in zip(others, oracle.ask(others)) if it.text}
    modifiers = [mask_of(bits) for count in (1, 2) for bits in combinations(range(72, 87), count)]
    # Where several fields have no name for 0, more bits must be set at once.
    chance = random.Random(0)
    modifiers += sorted((chance.getrandbits(19) << 72 for _ in range(256)), key=int.bit_count)
    trials = {
        word: [word] if split(text, sm) else [word | bits for bits in modifiers]
        for word, text in named.items()
    }
    oracle.ask([word for words in trials.values() for word in words])
    found = []
    for words in trials.values():
        found += [word for word, it in zip(words, oracle.ask(words)) if split(it.text, sm)][:1]
    return found
