"""Derives the table of every architecture. scripts/derive-sass-table supplies the inputs."""

import argparse
import gc
import sys
from pathlib import Path

from .form import KEY
from .learn import MODIFIERS
from .oracle import Oracle
from .seeds import SIGNATURE, real_words
from .survey import Survey
from .table import Table

# Each starts from the forms of the one before it. To add an architecture, add its number.
ARCHITECTURES = [70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 107, 110, 120, 121]
# Where the encodings change so much that one side's words teach nothing about the other's.
GENERATIONS = [80, 90, 100]
# These widened fields and added modifiers, which a form that merely still holds would leave out.
LEARNT_AFRESH = [100, 120]


def generation(sm: int) -> int:
    return sum(sm >= first for first in GENERATIONS)


def main() -> None:
    parser = argparse.ArgumentParser(prog="derive_sass", description=__doc__)
    parser.add_argument("--nvdisasm", type=Path, nargs="+", required=True, help="the newest first")
    parser.add_argument("--code", type=Path, required=True, help="holds folders of cubins")
    parser.add_argument("--cache", type=Path, required=True, help="keeps nvdisasm's answers")
    parser.add_argument("--table", type=Path, required=True, help="the folder to write to")
    parser.add_argument("--sm", type=int, nargs="+", default=ARCHITECTURES, help="only these")
    arguments = parser.parse_args()
    # Millions of small tuples live long and form no cycles.
    gc.disable()

    real = real_words(arguments.code, arguments.cache)
    elsewhere: dict[int, int] = {}
    for word in (word for words in real.values() for word in words):
        elsewhere[word & KEY] = elsewhere.get(word & KEY, 0) | word & MODIFIERS
    table = Table(arguments.sm)
    earlier = None
    for sm in arguments.sm:
        survey = Survey(Oracle(arguments.nvdisasm, sm, arguments.cache), sm, elsewhere)
        foreign: list[int] = []
        if earlier and sm in LEARNT_AFRESH:
            foreign = [form.seed for form in earlier.all_forms()]
        elif earlier:
            foreign = survey.inherit(earlier)
        unknown = survey.cover(real.get(sm, []))
        kin = (words for other, words in real.items() if generation(other) == generation(sm))
        foreign += {word & SIGNATURE: word for words in kin for word in words}.values()
        survey.explore(foreign)
        for form in survey.all_forms():
            table.add(form, sm)
        counts = f"{len(survey.all_forms())} forms, {len(survey.oracle.answers)} words asked about"
        print(
            f"sm_{sm}: {counts}, {len(unknown)} real ones unknown",
            *unknown[:10],
            sep="\n  ",
            file=sys.stderr,
        )
        earlier = survey
    table.write(arguments.table)


main()
