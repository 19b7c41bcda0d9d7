"""From an edition's tree of parts to a PDF, through pandoc (reader.lua) and Typst.

Each part is parsed alone, so an unclosed fence or bracket cannot reach past its cell.
A notebook's words get into Typst only through pandoc's escaping, or as a string.
"""

import base64
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import matplotlib

from softmax_lab.core import Unavailable

# Typst's own fonts and Matplotlib's DejaVu Sans: the same pages on every machine.
_FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
_COMPILE = ["compile", "-", "-", "--ignore-system-fonts", f"--font-path={_FONTS}"]
Part = dict[str, Any] | list  # a list stands for the parts in it


def markdown(text: str, **how: Any) -> list[Part]:
    """reader.lua lists the ways to take only some of its blocks, or to make slides."""
    return [{"markdown": text, **how}]


def call(function: str, *arguments: str | int, body: list | None = None) -> list[Part]:
    """A call to a function of the edition's .typ file, with `body` as last argument."""
    return [{"call": function, "arguments": arguments, "body": body}]


def typeset(edition: str, parts: list[Part], files: dict) -> bytes:
    encoded = {name: base64.b64encode(data).decode() for name, data in files.items()}
    job = json.dumps({"edition": edition, "parts": parts, "files": encoded})
    with tempfile.TemporaryDirectory() as folder:  # Typst can read nothing outside it
        for path in Path(__file__).with_name("design").iterdir():
            shutil.copyfile(path, Path(folder, path.name))
        source = _run("pandoc", ["-freader.lua", "-ttypst", "--wrap=none"], job, folder)
        return _run("typst", _COMPILE, source.decode(), folder)


def _run(tool: str, options: list, text: str, cwd: str) -> bytes:
    if not (program := shutil.which(tool)):
        raise Unavailable(
            f"This needs {tool} on PATH. In a clone, run `python3 lab.py run "
            "softmax-lab ...`. Elsewhere, `conda install -c conda-forge pandoc typst`."
        )
    command = [os.path.abspath(program), *options]
    done = subprocess.run(command, input=text.encode(), cwd=cwd, capture_output=True)
    said = done.stderr.decode(errors="replace")
    if done.returncode:
        fault = f"{tool} failed on the lessons, and nothing was written."
        cure = f"Fix what is named below, or else update {tool}."
        raise ValueError(f"{fault} {cure}\n{said[:2000].rstrip()}")
    print(said, end="", file=sys.stderr)  # warnings, such as mathematics not set
    return done.stdout
