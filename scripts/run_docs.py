"""Checks the manual's links, and runs its commands, each page in a fresh copy of the sources.

    python scripts/run_docs.py [--links] [PAGE...]

In a `console` block, each line that starts with `$ ` must exit with 0, or with the N of a closing
`# exit N`. The commands of a page share one shell. A `python run` block is one more, and a
`json file=NAME` block is saved under that name. `--links` runs nothing.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(.*?)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)", re.MULTILINE)
LOCAL_LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
NOT_SOURCE = shutil.ignore_patterns(
    ".*", "__pycache__", "*.egg-info", "build", "dist", "node_modules"
)
NODE_MODULES = ROOT / ".cache" / "web" / "node_modules"
"""Where .ci/run installs onnxruntime-web."""


def commands(page: str) -> Iterator[str]:
    for info, block in BLOCK.findall(page):
        if info == "console":
            yield from COMMAND.findall(block)
        elif info == "python run":
            yield f"python - <<'BLOCK'\n{block}BLOCK"
        elif name := info.partition(" file=")[2]:
            yield f"cat > {name} <<'BLOCK'\n{block}BLOCK"


def checked(command: str) -> str:
    status = re.search(r"# exit (\d+)$", command)
    return f"{command}\n[ $? = {status[1] if status else 0} ] || exit 1\n"


def commands_pass(page: Path) -> bool:
    script = [*map(checked, commands(page.read_text(encoding="utf-8")))]
    if not script:
        return True
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(ROOT, Path(scratch, "nnconv"), symlinks=True, ignore=NOT_SOURCE)
        (copy / "node_modules").symlink_to(NODE_MODULES)
        result = subprocess.run(
            ["bash", "-xc", "".join(script)],
            cwd=copy,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
    print(f"{page.name}: {len(script)} commands, {'FAILED' if result.returncode else 'ok'}")
    if result.returncode:
        print(result.stdout[-3000:])
    return not result.returncode


def prose(page: Path) -> str:
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """As GitHub makes them."""
    headings = HEADING.findall(prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_resolve(page: Path) -> bool:
    broken = []
    for path, anchor in LOCAL_LINK.findall(prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.name}: broken link to {path}#{anchor}\n")
    print(*broken, sep="", end="")
    return not broken


if __name__ == "__main__":
    checks = [links_resolve] if "--links" in sys.argv else [links_resolve, commands_pass]
    named = [Path(x) for x in sys.argv[1:] if x != "--links"]
    every = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")]
    verdicts = [check(page) for check in checks for page in named or sorted(every)]
    sys.exit(not all(verdicts))
