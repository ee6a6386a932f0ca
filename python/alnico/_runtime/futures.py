"""The futures of work that runs on other threads.

This is imported on first use, since the standard library's futures are slow to import.
"""

import logging
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any

from alnico import _core

from .jobs import Handler, Milestones, read_milestones

_logger = logging.getLogger("alnico")


class Listener:
    """Passes a job's progress on to the user's handlers, and then to its future."""

    def __init__(
        self,
        on_scheduled: Handler | None = None,
        on_completed: Handler | None = None,
        wait: Milestones = (),
        signal: Milestones = (),
        finish: Callable[[Any], Any] = lambda result: result,
    ) -> None:
        for handler in (on_scheduled, on_completed):
            if handler is not None and not callable(handler):
                raise TypeError(f"expected a function as a handler, got {handler!r}")
        self.on_scheduled, self.on_completed, self.finish = on_scheduled, on_completed, finish
        self.waits, self.signals = read_milestones("wait", wait), read_milestones("signal", signal)
        self.future = _JobFuture()

    def follow(self, job: _core.Job) -> Future[Any]:
        self.future._job = job
        return self.future

    def scheduled(self, error: BaseException | None) -> None:
        _call(self.on_scheduled, None, error)
        self.future._stage = "running"

    def completed(self, result: Any, error: BaseException | None) -> None:
        future = self.future
        future._stage = "completing"
        result = None if error else self.finish(result)
        _call(self.on_completed, result, error)
        if isinstance(error, CancelledError):
            Future.cancel(future)
        if not future.set_running_or_notify_cancel():
            return
        if error:
            future.set_exception(error)
        else:
            future.set_result(result)


def _call(handler: Handler | None, result: Any, error: BaseException | None) -> None:
    try:
        if handler:
            handler(result, error)
    except BaseException:  # Even SystemExit must not keep the future from resolving.
        _logger.exception("a handler of asynchronous work raised an exception")


class _JobFuture(Future[Any]):
    """A future that can be cancelled while it runs, and so is pending to its base until the end."""

    _job: _core.Job
    _stage = "queued"

    def running(self) -> bool:
        return self._stage != "queued" and not self.done()

    def cancel(self) -> bool:
        """Stops the work before its next step, waits for that, and returns whether it stopped."""
        self._job.cancel()
        if self._stage == "queued":  # It is in its first handler, and will not get past that.
            return super().cancel()
        if self._stage == "running":
            self._job.wait()
        return self.cancelled()
