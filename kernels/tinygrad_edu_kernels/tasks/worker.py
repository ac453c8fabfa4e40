"""The process that a submission is compiled and run in. It reads a request as JSON, and writes the answer as JSON."""

import json
import os
import sys

from ..simulator import NoCompiler
from .checks import Examination
from .report import Grade
from .task import load


def main() -> None:
    request, reply = json.load(sys.stdin), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # A kernel's printf may write to standard output.
    task = load(request["folder"])
    grade = Grade(task.name, request["seed"])
    try:
        Examination(task, request["source"], grade, request["seconds"]).run(request["gpu"])
        answer: dict[str, object] = {"grade": grade.to_dict()}
    except NoCompiler as error:
        answer = {"no_compiler": str(error)}
    except (RuntimeError, ValueError, LookupError, TypeError) as error:  # A submission's own become failures.
        answer = {"error": f"The task in {task.folder} cannot be run. Check its spec.json and reference.cu: {error!r}"}
    with open(reply, "w", encoding="utf-8") as file:
        file.write("\n" + json.dumps(answer))


if __name__ == "__main__":
    main()
