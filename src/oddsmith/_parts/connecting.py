"""Using a Dask cluster for the length of a command."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from oddsmith._errors import DataError, OptionError, quote
from oddsmith._parallel import thread_count
from oddsmith._progress import task

_SECONDS_TO_CONNECT = 15
_SECONDS_FOR_A_WORKER = 120


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Send tasks to a scheduler within the block. "local" starts a worker process for each thread, on loopback."""
    try:
        from distributed import Client, KilledWorker, LocalCluster
    except ImportError:
        raise OptionError(
            "--dask needs the extra 'distributed'. To add it, run: pip install \"dask[array,dataframe,distributed]\""
        ) from None
    with ExitStack() as stack:
        with task("Connecting to Dask"):
            place = address
            if address.lower() == "local":
                options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
                place = stack.enter_context(LocalCluster(n_workers=thread_count(), threads_per_worker=1, **options))
            try:
                client = stack.enter_context(Client(place, timeout=_SECONDS_TO_CONNECT))
            except ValueError as error:
                raise OptionError(
                    f"--dask takes local, or an address such as tcp://host:8786, not {quote(address)}"
                ) from error
            except OSError as error:
                raise DataError(f"no Dask scheduler answered at {quote(address)}; is one running there?") from error
            try:
                client.wait_for_workers(1, _SECONDS_FOR_A_WORKER)
            except TimeoutError as error:
                raise DataError(f"the Dask scheduler at {quote(address)} has no workers; start some") from error
        try:
            yield
        except KilledWorker as error:
            raise DataError(
                "one batch stopped every worker that took it; give the workers more memory, or lower --batch-size"
            ) from error
