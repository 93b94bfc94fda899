#!/usr/bin/env python3
"""Runs the commands that the README and docs/ show. It needs root, and a release build.

usage: .ci/manual/run.py [PAGE...]

A page's `sh` blocks run in order in one shell, in the checkout, on a throwaway copy of the system.
common.sh comes first, and then the file here that has the page's name, if there is one. They supply
what the page takes for granted. A function `after_some_heading` in them checks what the blocks
under that heading did.

A line whose comment starts with `# needs` is not run. Its options are checked, as are those of
every `cstrace` command in the text.
"""

import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOP = HERE.parent.parent
PARTS = re.compile(r"^```(?P<kind>\w*)\n(?P<block>.*?)^```$|^#+ (?P<heading>[^\n]*)", re.MULTILINE | re.DOTALL)
NOT_RUN = re.compile(r"^(.*?\S) +# needs .*", re.MULTILINE)
# Up to the end of the command, or of its own arguments.
MENTION = re.compile(r"(?:^(?:sudo )?|`|\$ |\| )cstrace ([a-z-][^`\n]*?)(?=`|$| [|#>;]| -- )", re.MULTILINE)
PLACEHOLDER = re.compile(r"invalid value '[A-Z][A-Z,@\[\]]*'")


def wrong_options(text: str) -> list[str]:
    """What the command's own parser says against each use of it."""
    code = [part["block"] for part in PARTS.finditer(text) if part["block"]]
    code += re.findall(r"`[^`]+`", PARTS.sub("", text))
    errors = []
    for words in sorted(set(MENTION.findall("\n".join(code)))):
        # The parser stops at --help, having judged all that came before.
        command = [str(TOP / "target/release/cstrace"), *shlex.split(words), "--help"]
        ran = subprocess.run(command, capture_output=True, text=True, check=False)
        if ran.returncode != 0 and not PLACEHOLDER.search(ran.stderr):
            errors.append(f"cstrace {words}\n{ran.stderr}")
    return errors


def script(page: Path) -> str:
    """The page's blocks with their fixtures and checks, or nothing if it has none."""
    sections: list[tuple[str, str]] = []
    heading = ""
    for part in PARTS.finditer(page.read_text()):
        if part["heading"]:
            heading = "_".join(re.findall(r"[a-z0-9]+", part["heading"].lower()))
        elif part["kind"] == "sh":
            block = NOT_RUN.sub(lambda line: f"not_run {shlex.quote(line[1])}", part["block"])
            earlier = sections.pop()[1] if sections and sections[-1][0] == heading else ""
            sections.append((heading, earlier + block))
    fixture = HERE / f"{page.stem.lower()}.sh"
    text = fixture.read_text() if fixture.exists() else ""
    checks = set(re.findall(r"^after_(\w+)\(\)", text, re.MULTILINE))
    if stray := checks - {heading for heading, _ in sections}:
        sys.exit(f"{fixture}: {page.name} has no commands under {', '.join(stray)}")
    for heading, block in sections:
        text += block + (f"after_{heading}\n" if heading in checks else "")
    return (HERE / "common.sh").read_text() + text if sections else ""


def check(page: Path) -> bool:
    start, errors = time.monotonic(), wrong_options(page.read_text())
    if commands := script(page):
        ran = subprocess.run(
            [HERE / "throwaway", "bash", "-euxo", "pipefail", "-c", commands],
            cwd=TOP,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if ran.returncode != 0:
            errors.append("\n".join(ran.stderr.splitlines()[-60:]))
    verdict = f"{page.name}: {'FAILED' if errors else 'ok'} ({time.monotonic() - start:.0f} s)"
    print("\n".join([verdict, *errors]), flush=True)
    return not errors


def main() -> None:
    pages = [Path(name) for name in sys.argv[1:]] or [TOP / "README.md", *TOP.glob("docs/*.md")]
    # The slowest first.
    pages.sort(key=lambda page: (page.stem != "install", page))
    with ThreadPoolExecutor(2) as pool:
        passed = sum(pool.map(check, pages))
    print(f"manual: {passed} passed, {len(pages) - passed} failed")
    sys.exit(passed != len(pages))


if __name__ == "__main__":
    main()
