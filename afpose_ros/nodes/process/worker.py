"""Work off the executor, behind a queue of one."""

import threading
from collections.abc import Callable


class NewestOnly[ItemT]:
    """A thread that always takes the latest item offered, so that lag cannot build up.

    Items with different keys do not displace each other, and take turns. `work` gets each item,
    and whether that displaced another.
    """

    def __init__(self, work: Callable[[ItemT, bool], None]) -> None:
        self._work, self._changed = work, threading.Condition()
        self._waiting: dict[object, tuple[ItemT, bool]] = {}
        self._busy = self._closed = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def idle(self) -> bool:
        return not self._busy and not self._waiting

    def offer(self, item: ItemT, key: str = "", *, keep: bool = False) -> bool:
        """Hand over an item, and tell whether it displaced one that was waiting.

        An item to `keep` is never displaced: later ones queue behind it.
        """
        with self._changed:
            displaced = key in self._waiting
            if keep:
                self._waiting.pop(key, None)
            self._waiting[object() if keep else key] = item, displaced
            self._changed.notify()
        return displaced

    def close(self) -> None:
        """Drop what is waiting, and let the current item finish."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._busy = False
                self._changed.wait_for(lambda: self._closed or self._waiting)
                if self._closed:
                    return
                job, self._busy = self._waiting.pop(next(iter(self._waiting))), True
            self._work(*job)
