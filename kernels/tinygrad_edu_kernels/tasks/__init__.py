"""Kernel tasks, and their grader. Each folder here is a task, and a teacher's own folder works the same."""

from .grader import grade
from .report import Grade
from .task import Task, load, names

__all__ = ["Grade", "Task", "grade", "load", "names"]
