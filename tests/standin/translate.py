"""translate.py IN.ptx OUT.so: builds a module for the CPU back end that does what the PTX does."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import instructions
from instructions import bits, mangle, members, raw

HERE = Path(__file__).resolve().parent
OPTIONS = (
    "-x c++ -std=c++20 -nostdinc -pipe -w -Wno-narrowing -shared -fPIC -march=native -fwrapv "
    "-fno-exceptions -fno-math-errno -ffp-contract=off -fno-strict-aliasing -fno-gnu-unique "
    "-fno-semantic-interposition -Wl,-Bsymbolic,--as-needed"
)
SUPPLIED = {"vprintf", "__assertfail", "malloc", "free"}
FUNCTION = re.compile(r"\.(?:entry|func) ?(?:\(([^)]*)\))? ?([\w$]+) ?(?:\(([^)]*)\))?(.*)")
VARIABLE = re.compile(r"\.([bsuf]\d+) (?:\.\w+ (?:\d+ )?)*([\w$%]+)(?:\[(\d*)\])?(?: ?= ?(.*))?$")
PRIVATE = re.compile(
    r"^(?:(?:\.weak )?\.func\s+(?:\([^)]*\))?|(?:\.weak )?\.(?:global|shared) [^=;\n]*\.[bsuf]\d+"
    r"|\.const [^=;\n]*\.[bsuf]\d+)\s*([\w$]+)",
    re.M,
)
# A label, a brace, or a statement with the `;` or `{` that ends it.
TOKEN = re.compile(
    r" ?(?:([\w$]+) ?:(?!:)|([{}])|((?:\.\w+ )?\.(?:entry|func)[^{;]*)([{;])|([^;]*);)"
)


class Variable:
    def __init__(self, declaration: str) -> None:
        found = VARIABLE.search(declaration.strip())
        if not found:
            sys.exit(f"stand-in driver: no translation for `{declaration}`")
        self.type, self.name, self.values = found[1], found[2], members(found[4] or "")
        if "generic(" in declaration:
            self.values = members(re.sub(r"generic\(([^)]*)\)", r"\1", found[4]))
        self.count = int(found[3] or len(self.values) or 1)
        self.bytes = self.count * bits(self.type) // 8


def join(ptx: str) -> str:
    """Joins the texts of parts as a linker would: private names differ, shared constants merge."""
    seen: set[str] = set()

    def first_only(line: re.Match[str]) -> str:
        name = Variable(line[0][:-1]).name
        text = "" if name in seen else line[0]
        seen.add(name)
        return text

    parts = re.split(r"^\.version.*", ptx, flags=re.M)
    for number in range(2, len(parts)):
        for name in set(PRIVATE.findall(parts[number])):
            whole_word = rf"(?<![\w$]){re.escape(name)}(?![\w$])"
            parts[number] = re.sub(whole_word, f"{name}_part{number}", parts[number])
    text = re.sub(r"^\.visible \.const .*;", first_only, "".join(parts), flags=re.M)
    return re.sub(r"^\.extern \.shared .*;", first_only, text, flags=re.M)


class Module:
    def __init__(self, ptx: str) -> None:
        code = re.split(r"^\s*\.section", join(ptx), flags=re.M)[0]
        text = re.sub(
            r"//.*|^\s*\.(version|target|address_size|loc|file)\b.*", "", code, flags=re.M
        )
        self.tokens = TOKEN.finditer(" ".join(text.split()))
        self.shared: dict[str, int] = {}
        self.shared_bytes = 0
        self.prototypes: list[str] = []

    def declare_shared(self, text: str) -> str:
        variable = Variable(text)
        if ".extern" in text:
            return f"constexpr u64 {mangle(variable.name)} = DYNAMIC_SHARED_AT;"
        self.shared[variable.name] = variable.bytes
        at = self.shared_bytes
        self.shared_bytes += -(-variable.bytes // 128) * 128
        return f"constexpr u64 {mangle(variable.name)} = {at};"

    def declare(self, text: str, label: str) -> str:
        words = text.replace(".reg.", ".reg .").split()
        if ".shared" in words:
            return self.declare_shared(text)
        if words[0] == ".reg":
            names = []
            for name in members("".join(words[2:])):
                stem, _, count = name.rstrip(">").partition("<")
                names += [f"{stem}{n}" for n in range(int(count))] if count else [stem]
            return f"u64 {', '.join(map(mangle, names))};"
        if words[0] == ".branchtargets":
            targets = ", ".join("&&" + mangle(name) for name in members("".join(words[1:])))
            return f"static void *{mangle(label)}[] = {{{targets}}};"
        if words[0] in (".pragma", ".callprototype"):
            return ""
        variable = Variable(text)
        name = mangle(variable.name)
        if words[0] in (".local", ".param"):
            return f"alignas(64) u8 {name}[{variable.bytes}];"
        values = ", ".join(map(raw, variable.values))
        return (
            f"alignas(256) u{bits(variable.type)} {name}[{variable.count}] = {{{values}}};"
            f'extern "C" const u64 bytes_{name[4:]} = {variable.bytes};'
        )

    def body(self) -> Iterator[str]:
        depth, label = 1, ""
        while depth > 0:
            token = next(self.tokens)
            if token[1]:
                label = token[1]
                yield f"{mangle(label)}:;"
            elif token[2]:
                depth += 1 if token[2] == "{" else -1
                yield token[2]
            elif token[5].startswith("."):
                yield self.declare(token[5], label)
            elif token[5]:
                yield instructions.translate(token[5].strip())

    def function(self, header: str, defined: bool) -> Iterator[str]:
        found = FUNCTION.search(header)
        assert found, header
        name, parameters = found[2], [Variable(text) for text in members(found[3] or "")]
        signature = f"static void {mangle(name)}(u8 *result, u8 **parameters)"
        if name not in SUPPLIED:
            self.prototypes.append(signature + ";")
        if not defined:
            return
        yield signature + "{ u64 carry;"
        if found[1]:
            yield f"u8 *{mangle(Variable(found[1]).name)} = result;"
        yield from (f"u8 *{mangle(p.name)} = parameters[{n}];" for n, p in enumerate(parameters))
        body = "\n".join(self.body())
        yield body
        if ".entry" in header:
            bound = re.search(r"\.maxntid (\d+)", found[4])
            shared = sum(size for array, size in self.shared.items() if mangle(array) in body)
            yield f"KERNEL({name}, {parameters[0].bytes}, {bound[1] if bound else 1024}, {shared})"

    def source(self) -> str:
        lines: list[str] = []
        for token in self.tokens:
            if token[3]:
                lines += self.function(token[3], token[4] == "{")
            elif token[5]:
                lines.append(self.declare(token[5], ""))
        start = [f"#define DYNAMIC_SHARED_AT {self.shared_bytes}", '#include "machine.cuh"']
        return "\n".join(start + self.prototypes + lines)


def main(ptx: Path, library: Path) -> None:
    draft = library.with_suffix(f".{os.getpid()}")
    includes = [f"-I{HERE}", f"-I{HERE.parents[1] / 'include'}"]
    optimise = os.environ.get("STANDIN_OPTIMISE", "-O0")
    command = ["g++", *OPTIONS.split(), optimise, *includes, "-", "-o", str(draft)]
    subprocess.run(command, input=Module(ptx.read_text()).source(), text=True, check=True)
    draft.rename(library)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
