"""Running independent jobs on Dask."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from distributed import Client, KilledWorker, LocalCluster, as_completed

from afpose_core.errors import SettingsError, TrainingError

logger = logging.getLogger(__name__)


@contextmanager
def connect(scheduler: str | None, workers: int) -> Iterator[Any]:
    """Connect to a scheduler, or start one that only this computer can reach."""
    with ExitStack() as stack:
        target = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
            )
        )
        try:
            client = Client(target)
        except (OSError, ValueError) as error:
            raise SettingsError(f"cannot reach the scheduler {scheduler}: {error}") from error
        yield stack.enter_context(client)


def run_all[JobT](
    client: Any, work: Callable[[JobT], Any], jobs: Sequence[JobT], done_text: str
) -> list[Any]:
    """Return each job's result. Dask gives the job of a worker that dies to another."""
    futures = [client.submit(work, job, pure=False) for job in jobs]
    try:
        for done, future in enumerate(as_completed(futures), start=1):
            future.result()
            logger.info("%d of %d %s", done, len(jobs), done_text)
    except KilledWorker as error:
        raise TrainingError("a job killed its worker again and again: check its memory") from error
    return [future.result() for future in futures]
