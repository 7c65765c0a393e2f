"""Stops waiting for a team's function that hangs, so that the worker and its sweeps go on."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future
from time import monotonic

from antumbra.scorers.context import Context, Unmeasured

_Value = bool | float | None

# A function that always hangs would otherwise cost its whole limit on every run.
_OVERRUNS_BEFORE_REST = 3
_REST_SECONDS = 60


class TimeLimited:
    def __init__(self, function: Callable[[Context], _Value], seconds: float) -> None:
        self._function = function
        self._seconds = seconds
        self._overruns = 0
        self._rests_until = 0.0

    def __call__(self, context: Context) -> _Value:
        limit = f"its time limit of {self._seconds:g} s ([scoring] timeout_seconds)"
        if monotonic() < self._rests_until:
            raise Unmeasured(f"the scorer was not called, since it keeps running past {limit}")
        if (outcome := self._attempt(context)) is None:
            self._overruns += 1
            if self._overruns >= _OVERRUNS_BEFORE_REST:
                self._rests_until = monotonic() + _REST_SECONDS
            raise Unmeasured(f"the scorer ran past {limit}")
        self._overruns = 0
        return outcome.result()

    def _attempt(self, context: Context) -> Future[_Value] | None:
        outcome: Future[_Value] = Future()
        # Keeps the thread alive while it is being stopped, since its id could go to another.
        ending = threading.Lock()

        def call() -> None:
            try:
                outcome.set_result(self._function(context))
            except BaseException as error:
                outcome.set_exception(error)
            with ending:
                pass

        # A pool's threads are joined at exit, where one that hangs would keep the process alive.
        thread = threading.Thread(target=call, name="custom-scorer", daemon=True)
        thread.start()
        thread.join(self._seconds)
        with ending:
            if outcome.done():
                return outcome
            _stop(thread)
        return None


def _stop(thread: threading.Thread) -> None:
    """Takes effect at its next Python instruction. An endless loop would slow every other thread."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(
        ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
    )
