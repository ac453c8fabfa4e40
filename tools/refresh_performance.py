"""Runs `tinygrad-edu bench`, with any arguments given here, and writes its tables into docs/performance.md."""

import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
START, END = "<!-- bench -->\n", "<!-- /bench -->"


def main() -> None:
    command = [sys.executable, "-m", "tinygrad_edu", "bench", *sys.argv[1:]]
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8")
    print(done.stdout)
    if done.returncode:
        sys.exit("The benchmark failed, so the page stays as it is.")
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(page[: page.index(START)] + START + done.stdout + page[page.index(END) :], encoding="utf-8")


if __name__ == "__main__":
    main()
