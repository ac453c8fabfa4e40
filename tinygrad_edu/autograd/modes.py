"""What is switched on while ops run. Each mode is a context variable, so threads and tasks have their own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from .node import Call, Operation, Scope

T = TypeVar("T")

grad_enabled: ContextVar[bool] = ContextVar("grad_enabled", default=True)
#: The user's call that is running, if that is an op composed of others.
current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)
#: The innermost module that is running.
current_scope: ContextVar[Scope | None] = ContextVar("current_scope", default=None)
#: Each is shown every new node.
observers: ContextVar[tuple[Callable[[Operation], None], ...]] = ContextVar("observers", default=())


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def is_grad_enabled() -> bool:
    """Whether ops are being recorded for backward."""
    return grad_enabled.get()


class _GradMode:
    """A `with` block or a decorator, which may be written with or without parentheses."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls()(args[0]) if args and callable(args[0]) else super().__new__(cls)

    def __init__(self, enabled: bool = True) -> None:
        self._enabled = enabled
        self._previous: list[bool] = []

    def __enter__(self) -> None:
        self._previous.append(grad_enabled.get())
        grad_enabled.set(self._enabled)

    def __exit__(self, *exception: object) -> None:
        grad_enabled.set(self._previous.pop())

    def __call__(self, function: Callable[..., T]) -> Callable[..., T]:
        def in_mode(step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            with setting(grad_enabled, self._enabled):
                return step(*args, **kwargs)

        def call(*args: Any, **kwargs: Any) -> Any:
            return in_mode(function, *args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # The mode ends before each yield, or it would stay on for the caller.
            generator: Any = function(*args, **kwargs)
            resume, message = generator.send, None
            while True:
                try:
                    item = in_mode(resume, message)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, message = generator.send, (yield item)
                except BaseException as error:
                    resume, message = generator.throw, error

        wrapper: Any = generate if inspect.isgeneratorfunction(function) else call
        return functools.wraps(function)(wrapper)


class no_grad(_GradMode):
    """Ops inside are not recorded, and their results need no gradient."""

    def __init__(self) -> None:
        super().__init__(False)


class enable_grad(_GradMode):
    """Ops inside are recorded, even within `no_grad`."""

    def __init__(self) -> None:
        super().__init__(True)


class inference_mode(_GradMode):
    """The same as `no_grad`."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__(not mode)


class set_grad_enabled(_GradMode):
    """Switches recording on or off: from now on, or for a `with` block."""

    def __init__(self, mode: bool) -> None:
        super().__init__(bool(mode))
        super().__enter__()

    def __enter__(self) -> None:
        pass

    def __call__(self, function: Callable[..., T]) -> Callable[..., T]:
        self.__exit__()
        return super().__call__(function)
