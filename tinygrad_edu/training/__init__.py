"""Whole models, the tasks that they learn, and the loop that trains them: `train(tasks.digits())`."""

from . import models, pretrained, tasks
from .curve import LossCurve
from .loop import Interrupted, Result, train

__all__ = ["Interrupted", "LossCurve", "Result", "models", "pretrained", "tasks", "train"]
