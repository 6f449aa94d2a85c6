"""Prints pairs of functions that differ in one statement. Neither may pass for the other.

Usage: random_siblings.py SEED kernels|functions
The functions are listed for rounding_errors.cu.
"""

import random
import sys

from random_formulas import expression, term

PAIRS = 32
INDEXES = ["i", "i", "i + 1", "2 * i", "i + count", "threadIdx.x", "0", "1"]
GUARDS = ["i < count", "i <= count", "i == 0", "i + 32 < count", "blockIdx.x == 0", "threadIdx.x < 32"]


def polynomial(chance: random.Random, name: str) -> str:
    value = f"T({chance.uniform(-2, 2):.17})"
    for _ in range(chance.randint(2, 7)):
        value = f"({value} * {name} + T({chance.uniform(-2, 2):.17}))"
    return value


def statement(chance: random.Random, kind: str, names: list[str], is_float: bool, way: int) -> str:
    """It sets the last of `names`, or stores the one before. A `way` of -1 swaps two arms."""
    *known, new = names
    last = known[-1]
    value = expression(chance, known, is_float and kind == "call")
    value = f"{last} {chance.choice('+-*')} {value}"
    test = f"{last} {chance.choice(['<', '>', '==', '>='])} {term(chance, known[:-1])}"
    quadrant = f"(int({last}) & {chance.choice([1, 2, 3])}) {chance.choice(['==', '!='])} 0"
    step = f"{new} * {chance.choice(known)} {chance.choice('+-')} {chance.choice(['k', 'x', '1'])}"
    store = f"{chance.choice(['values', 'others'])}[{chance.choice(INDEXES)}]"
    stored = chance.choice([last, last, "T(0)", "T(1)", "T(99)"])
    arms = [value, f"{expression(chance, known, is_float)} * {last}"][::way]
    return f"T {new} = " + {
        "arms": f"0;\n    if ({chance.choice([test, quadrant])}) {new} = {arms[0]};\n    else {new} = {arms[1]};",
        "call": f"{value};",
        "plain": f"{value};",
        "polynomial": f"{polynomial(chance, last)} {chance.choice('+*/')} {chance.choice(known)};",
        "choice": f"{last};\n    if ({chance.choice([test, quadrant])}) {new} = {value};",
        "loop": f"{last};\n    for (int k = {chance.choice('01')}; k < count; k++) {new} = {step};",
        "return": f"{last};\n    if ({test}) return {term(chance, known)};",
        "store": f"{last};\n    if ({chance.choice(GUARDS)}) {store} = {stored};",
    }[kind]


def pair(chance: random.Random, number: int, is_kernel: bool) -> list[tuple[str, str]]:
    """Each with its type."""
    kind = chance.choice(["double", "double", "float"] + ["int", "int"] * is_kernel)
    kinds = ["call", "call", "plain", "choice", "arms", "loop"]
    kinds += ["store"] * 3 if kind == "int" else ["polynomial"]
    kinds += ["store" if is_kernel else "return"]
    steps = [(chance.choice(kinds), chance.random()) for _ in range(chance.randint(1, 8))]
    changed, texts = chance.randrange(len(steps)), []
    for sibling in range(2):
        names, lines = ["scale", "x"], [f"using T = {kind};"]
        if is_kernel:
            head = f"__global__ void f{number}_{sibling}"
            head += f"({kind} *values, {kind} *others, {kind} scale, int count)"
            lines += ["int i = blockIdx.x * blockDim.x + threadIdx.x;", "T x = values[i];"]
        else:
            head = f"__device__ __noinline__ {kind} f{number}_{sibling}({kind} x, {kind} scale)"
            lines.append("int count = scale;")
        for index, (step, seed) in enumerate(steps):
            names.append(f"v{index}")
            differs = sibling == 1 and index == changed
            own = random.Random(seed + (differs and step != "arms"))
            lines.append(statement(own, step, names, kind != "int", -1 if differs else 1))
        lines.append(f"values[i] = {names[-1]};" if is_kernel else f"return {names[-1]};")
        texts.append((kind, head + " {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"))
    return texts


if __name__ == "__main__":
    seeded, are_kernels = random.Random(sys.argv[1]), sys.argv[2] == "kernels"
    pairs = [pair(seeded, number, are_kernels) for number in range(PAIRS)]
    print("\n".join(text for texts in pairs for _, text in texts))
    for name in [] if are_kernels else ["double", "float"]:
        listed = [f"f{n}_0, f{n}_1" for n, texts in enumerate(pairs) if texts[0][0] == name]
        print(f"__device__ {name} (*{name}s[])({name}, {name}) = {{{', '.join(listed)}}};")
