"""How many threads the `simd` backend's kernels use."""

import numbers


def get_num_threads() -> int:
    """At the start, one for each core that the process may run on."""
    from tinygrad_edu_kernels.cpu import driver

    return driver.threads()


def set_num_threads(count: int) -> None:
    """For the whole process, and no more than there are cores. The results' bits do not depend on it."""
    if isinstance(count, bool) or not isinstance(count, numbers.Integral) or count < 1:
        raise ValueError(f"set_num_threads takes a whole number from 1 up, not {count!r}.")
    from tinygrad_edu_kernels.cpu import driver

    driver.set_threads(int(count))
