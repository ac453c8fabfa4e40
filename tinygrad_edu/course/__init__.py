"""What the chapters use: exercises, whose hints and solutions live here and not in the learner's copy."""

from ..records import plugged
from .exercise import Exercise, exercise
from .reader import digit_reader
from .showing import show_source

__all__ = ["Exercise", "digit_reader", "exercise", "plugged", "show_source"]
