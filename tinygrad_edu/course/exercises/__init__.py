"""One module for each exercise. `course/exercise.py` says what it defines."""
