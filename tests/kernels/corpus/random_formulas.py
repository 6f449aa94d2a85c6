"""Prints short kernels that differ in their formulas, and share most of their code: libdevice's.

Usage: random_formulas.py SEED
"""

import random
import sys

KERNELS = 64
FUNCTIONS = ["exp", "exp", "log", "log", "sin", "cos", "sqrt", "tanh", "atan", "log1p"]


def term(chance: random.Random, names: list[str]) -> str:
    name, other = chance.choice(names[-2:]), chance.choice(names)
    number = f"T({chance.choice([0.5, 1, 1, 2, 3, 0.25, 1.5, 7])})"
    operator = chance.choice("++--**/")
    return chance.choice([name, f"({name} {operator} {other})", f"({number} {operator} {name})"])


def expression(chance: random.Random, names: list[str], has_call: bool) -> str:
    first = term(chance, names)
    if has_call:
        first = f"{chance.choice(FUNCTIONS)}({first})"
    return chance.choice([first, f"{first} {chance.choice('+-*')} {term(chance, names)}"])


def kernel(chance: random.Random, number: int) -> str:
    kind = chance.choice(["double", "double", "float"])
    lines = [f"using T = {kind};", "T x = values[threadIdx.x];"]
    names, count = ["scale", "x"], chance.randint(2, 5)
    calls = chance.sample(range(count), chance.randint(1, 2))
    for step in range(count):
        value = expression(chance, names, step in calls)
        if step and chance.random() < 0.15:
            lines.append(f"if ({names[-1]} > {term(chance, names[:-1])}) {names[-1]} = {value};")
        else:
            lines.append(f"T v{step} = {value};")
            names.append(f"v{step}")
    lines.append(f"values[threadIdx.x] = {' + '.join(names[2:][-2:])};")
    body = "".join(f"    {line}\n" for line in lines)
    return f"__global__ void formula{number}({kind} *values, {kind} scale) {{\n{body}}}\n"


if __name__ == "__main__":
    seeded = random.Random(sys.argv[1])
    print("\n".join(kernel(seeded, number) for number in range(KERNELS)))
