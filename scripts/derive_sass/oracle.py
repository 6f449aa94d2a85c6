"""nvdisasm as a function from words to text, with its answers kept on disk."""

import hashlib
import json
import re
import subprocess
import tempfile
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from .text import normalize

BATCH = 200_000


class Answer(NamedTuple):
    # Empty if the word was refused.
    text: str
    # Where the word lay when it was asked about, which shows in a branch's target.
    address: int


REFUSED = Answer("", 0)

T = TypeVar("T")
# A computation that yields words and is sent their answers. Many share each run of nvdisasm.
Inquiry = Generator[list[int], list[Answer], T]


class Oracle:
    def __init__(self, tools: Sequence[Path], sm: int, cache: Path) -> None:
        self.tool, self.name = choose_tool(tools, sm)
        version = subprocess.check_output([self.tool, "--version"])
        self.path = cache / f"{self.name}.{hashlib.sha1(version).hexdigest()[:8]}.jsonl"
        self.answers: dict[int, Answer] = {}
        cache.mkdir(parents=True, exist_ok=True)
        if self.path.exists():
            for line in self.path.read_text().splitlines():
                self.remember(json.loads(line))

    def remember(self, rows: Iterable[tuple[int, str, int]]) -> None:
        self.answers.update((word, Answer(normalize(text), at)) for word, text, at in rows)

    def ask(self, words: Sequence[int]) -> list[Answer]:
        new = [word for word in dict.fromkeys(words) if word not in self.answers]
        for start in range(0, len(new), BATCH):
            batch = new[start : start + BATCH]
            printed = self.disassemble(batch)
            rows = [(word, *printed.get(word, REFUSED)) for word in batch]
            with self.path.open("a") as file:
                print(json.dumps(rows), file=file)
            self.remember(rows)
        return [self.answers[word] for word in words]

    def disassemble(self, words: list[int]) -> dict[int, Answer]:
        """One illegal word voids a run, so those are dropped until it succeeds."""
        while words:
            with tempfile.NamedTemporaryFile() as file:
                file.write(b"".join(word.to_bytes(16, "little") for word in words))
                file.flush()
                command = [str(self.tool), "-b", self.name, "--no-dataflow", file.name]
                run = subprocess.run(command, capture_output=True, text=True, check=False)
            if run.returncode == 0:
                rows = re.findall(r"/\*([0-9a-f]{4,})\*/ +(.*?) *;", run.stdout)
                return {words[int(at, 16) // 16]: Answer(text, int(at, 16)) for at, text in rows}
            refused = {int(at, 16) // 16 for at in re.findall(r"address 0x(\w+)", run.stderr)}
            if refused:
                words = [word for index, word in enumerate(words) if index not in refused]
            elif len(words) > 1:
                half = len(words) // 2
                return self.disassemble(words[:half]) | self.disassemble(words[half:])
            else:
                break
        return {}

    def run(self, inquiries: Sequence[Inquiry[T]]) -> list[T]:
        """Advances all the inquiries in step, and gives their results in order."""
        results: dict[int, T] = {}
        questions: dict[int, list[int]] = {}

        def advance(index: int, answers: list[Answer] | None) -> None:
            inquiry = inquiries[index]
            try:
                questions[index] = next(inquiry) if answers is None else inquiry.send(answers)
            except StopIteration as end:
                results[index] = end.value

        for index in range(len(inquiries)):
            advance(index, None)
        while questions:
            self.ask([word for words in questions.values() for word in words])
            for index in list(questions):
                advance(index, [self.answers[word] for word in questions.pop(index)])
        return [results[index] for index in range(len(inquiries))]


def choose_tool(tools: Sequence[Path], sm: int) -> tuple[Path, str]:
    """The first tool that knows the architecture, and the name of its widest variant."""
    for tool in tools:
        usage = subprocess.check_output([tool, "--help"], text=True)
        for name in (f"SM{sm}a", f"SM{sm}"):
            if f"'{name}'" in usage:
                return tool, name
    raise SystemExit(f"none of the disassemblers knows sm_{sm}")
