"""The process that a submission is compiled and run in. It reads a request as JSON, and writes the answer as JSON."""

import json
import sys

from ..simulator import NoCompiler
from .checks import Examination
from .report import Grade
from .task import load


def main() -> None:
    request = json.load(sys.stdin)
    task = load(request["folder"])
    grade = Grade(task.name, request["seed"])
    try:
        Examination(task, request["source"], grade, request["seconds"]).run(request["gpu"])
        answer: dict[str, object] = {"grade": grade.to_dict()}
    except NoCompiler as error:
        answer = {"no_compiler": str(error)}
    except (RuntimeError, ValueError, LookupError, TypeError) as error:  # A submission's own become failures.
        answer = {"error": f"The task in {task.folder} cannot be run. Check its spec.json and reference.cu: {error!r}"}
    with open(request["answer"], "w", encoding="utf-8") as file:  # A kernel's printf may write to standard output.
        json.dump(answer, file)


if __name__ == "__main__":
    main()
