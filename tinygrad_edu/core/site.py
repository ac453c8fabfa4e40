"""The line of the user's code that an op was called from."""

from __future__ import annotations

import linecache
import os
import re
import sys
from types import CodeType

from tinygrad_edu_kernels import table

#: A code object and the offset of an instruction in it. That is cheap to note for every op; the line is
#: worked out only when somebody asks.
Site = tuple[CodeType, int]

_PACKAGE = (os.path.dirname(os.path.dirname(__file__)) + os.sep, table.__file__)
_MODELS = os.path.join(_PACKAGE[0], "training", "models.py")  # They are written as a user would, and read as theirs.


class _Files(dict[str, bool]):
    """Every op asks about a few files, and looking the answer up is quicker than working it out."""

    def __missing__(self, path: str) -> bool:
        return self.setdefault(path, path.startswith(_PACKAGE) and path != _MODELS)


_in_package = _Files()


def user_site(skip: int = 1) -> Site:
    """The innermost frame outside the engine. The nearest `skip` frames are known to be the engine's."""
    frame = sys._getframe(skip)
    while _in_package[(code := frame.f_code).co_filename] and (caller := frame.f_back):
        frame = caller
    return code, frame.f_lasti


def is_ours(code: CodeType) -> bool:
    return _in_package[code.co_filename]


def line_number(site: Site) -> int:
    code, offset = site
    return next((line for start, end, line in code.co_lines() if start <= offset < end and line), code.co_firstlineno)


def describe(site: Site) -> str:
    """For example ``train.py, line 12: loss = y.sum()``."""
    path, line = site[0].co_filename, line_number(site)
    in_notebook = re.search(r"ipykernel_\d+|<ipython-input", path)
    place = f"{'a cell' if in_notebook else os.path.basename(path)}, line {line}"
    text = linecache.getline(path, line).strip()
    return f"{place}: {text}" if text else place
