"""`tulle.jit`."""

from __future__ import annotations

import functools
import os
import types
import weakref
from collections.abc import Callable, Hashable
from typing import Any, overload

import numpy as np

from tulle import _expect, error
from tulle._arrays import records_gradients
from tulle._dispatch import above, context
from tulle._dispatch.blame import located
from tulle._dispatch.detect import is_compiling, is_recording
from tulle._jit import explain, export, trees
from tulle._jit.operands import is_array
from tulle._jit.trace import Trace
from tulle._jit.watch import Trusted, Watch
from tulle.target import Target, _given


class Jitted:
    """A function whose operators are compiled together. `tulle.jit` makes one."""

    def __init__(self, function: Callable[..., Any], target: str | Target | None) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._name: str = getattr(function, "__name__", type(function).__name__)
        self._where = f"{self._name}: an argument"
        self._target = target_text(target, "jit: target")
        self._trusted: Trusted = weakref.WeakValueDictionary()

    def _follow(self, trace: Trace, arguments: Any, keywords: Any) -> Any:
        """Each array among the arguments is an input of its own, even if it is met again."""

        def enter(leaf: Any) -> Any:
            if type(leaf) is np.ndarray or is_array(leaf):
                return trace.add_array(leaf, self._where)
            if leaf is None or isinstance(leaf, (int, str)):
                steering.append(leaf)
            return leaf

        trace.heeds_no_grad = records_gradients()
        steering: list[Hashable] = []
        copies: list[trees.Copy] = []
        arguments = [trees.mapped(enter, argument, copies) for argument in arguments]
        keywords = keywords and {
            name: trees.mapped(enter, x, copies) for name, x in keywords.items()
        }
        trace.watch = Watch(self._trusted, steering, trace.operands)
        result = trace.follow(self._function, arguments, keywords)
        if copies and not all(copy.is_unchanged() for copy in copies):
            raise located(
                error.ValueError(
                    f"{self._name} has changed a list or a dict among its arguments, but a jit "
                    "function gets a copy of any that holds arrays. Return the new one."
                )
            )
        return result

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if is_compiling():
            return above.compiling().call_jitted(self, arguments, keywords)
        if context.is_tracing():
            return self._function(*arguments, **keywords)
        if is_recording():
            follow = functools.partial(self._follow, arguments=arguments, keywords=keywords)
            return above.recording().evaluate(follow, self._target, repeats=False)
        trace = Trace()
        return trace.evaluate(self._follow(trace, arguments, keywords), self._target)

    def __get__(self, instance: object, owner: type | None = None) -> Jitted:
        if instance is None:
            return self
        bound = Jitted(types.MethodType(self._function, instance), self._target)
        bound._trusted = self._trusted
        return bound

    def __reduce__(self) -> Any:
        if isinstance(self._function, types.FunctionType):
            found = self._function.__globals__.get(self._function.__qualname__)
            if found is self:  # The name stands for this object, and no longer for the function.
                return self._function.__qualname__
        return Jitted, (self._function, self._target)

    def explain(self, /, *arguments: Any, **keywords: Any) -> explain.Explanation:
        """Describes the kernels that a call with these arguments runs. It compiles nothing.

        The result is text. Its parts are also the attributes `kernels` and `ir`.
        """
        trace = Trace()
        outputs = trace.outputs(self._follow(trace, arguments, keywords))
        return explain.explain(self._name, trace.graph(outputs), trace.operands, self._target)

    def export(
        self,
        path: str | bytes | os.PathLike[str],
        /,
        *arguments: Any,
        target: str | Target | None = None,
        **keywords: Any,
    ) -> None:
        """Writes a module that `tulle.module.load` and the C and C++ runtimes run.

        Its function has this one's name, and takes the arrays among the arguments, then the
        outputs. Other arrays, all numbers and all matrices are copied in as constants. Lengths are
        those of the example arguments, except the batch size.
        """
        export.write(
            _expect.path(path, "export: path"),
            self._name,
            lambda trace: self._follow(trace, arguments, keywords),
            target_text(target, "export: target") or self._target,
        )

    def __repr__(self) -> str:
        return f"<tulle.jit {self._name}>"


def target_text(target: object, where: str) -> str | None:
    return None if target is None else str(_given(target, where))


@overload
def jit(function: Callable[..., Any], *, target: str | Target | None = None) -> Jitted: ...
@overload
def jit(*, target: str | Target | None = None) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Callable[..., Any] | None = None, *, target: str | Target | None = None) -> Any:
    """Decorates a function of arrays, so that its operators are fused and compiled together.

    The function runs at each call, on traced values in place of its arrays, so it sees the present
    value of all that it closes over. Code is compiled only for a graph that is new.

    Without `target`, it runs on the GPU if an array or a matrix is there, and else for the
    enclosing target or this CPU.
    """
    if function is None:
        return functools.partial(jit, target=target_text(target, "jit: target"))
    if not callable(function):
        raise error.TypeError(
            f"jit: function must be callable, but got {type(function).__name__}. "
            "Give a target as jit(target=...)."
        )
    return Jitted(function, target)
