"""What `export_otel` returns."""

from typing import Self

CLOSE_SECONDS = 2.0


class OtelExport:
    """How many `runs` and `spans` have been sent, and how many runs a live export has `dropped`."""

    runs = spans = dropped = 0

    def flush(self, timeout: float = 30.0) -> bool:
        """Wait until every run that has ended was sent or dropped. False if the time ran out."""
        return True

    def close(self, timeout: float = CLOSE_SECONDS) -> None:
        """Stop a live export, waiting up to `timeout` seconds for what is queued."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
