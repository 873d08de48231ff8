"""The log in commits/. Whoever creates the next entry decides the dataset's state; no lock or clock is needed."""

import re
import uuid
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from shardwright import urls
from shardwright.dataset.info import FORMAT
from shardwright.errors import DamagedError, UsageError
from shardwright.storage import Storage

Action = Literal["build", "rollback", "pin", "unpin", "expire", "release"]


class _Formatted(BaseModel):
    format: int = FORMAT


def check_format(content: bytes, url: str) -> None:
    """Before anything else is read from a JSON file, since a later format may have changed all the rest."""
    found = _Formatted.model_validate_json(content).format
    if found > FORMAT:
        raise UsageError(f"{url} is in format {found}, and this release reads {FORMAT}. Upgrade shardwright.")


class Live(BaseModel):
    folder: str
    superseded: datetime | None = None


class Entry(BaseModel):
    """The whole state after one command. Entry 0, which is never stored, is an empty destination."""

    format: int = FORMAT
    number: int = 0
    action: Action = "build"
    run_id: str = ""
    time: datetime | None = None
    version: int = 0
    folder: str = ""
    live: dict[int, Live] = {}
    pins: list[int] = []
    hold: int | None = None
    """The entry of the rollback that holds the dataset."""
    expiries: list[int] = []
    """The entries that condemn files, so that nobody has to read the whole log."""
    condemned: list[str] = []
    about: dict[str, int] = {}
    """Counts for `history`, which outlive the version."""

    def followed_by(self, action: Action, **changes: Any) -> "Entry":
        fresh = {"number": self.number + 1, "run_id": uuid.uuid4().hex, "time": datetime.now(UTC), "action": action}
        return self.model_copy(update={"condemned": [], "about": {}, **fresh, **changes})

    def with_version(self, action: Action, folder: str, **changes: Any) -> "Entry":
        live = self.live | {self.version + 1: Live(folder=folder)}
        if self.version:
            live[self.version] = Live(folder=self.folder, superseded=datetime.now(UTC))
        return self.followed_by(action, version=self.version + 1, folder=folder, live=live, **changes)


class Log:
    def __init__(self, storage: Storage, destination: str) -> None:
        self._storage, self._folder = storage, urls.join(destination, "commits")

    def newest(self) -> Entry:
        names = (file.name for file in self._storage.ls(self._folder))
        number = max((int(name[:-5]) for name in names if re.fullmatch(r"\d{6,}\.json", name)), default=0)
        return self.read(number) if number else Entry()

    def read(self, number: int) -> Entry:
        url = self._url(number)
        try:
            content = self._storage.read(url)
            check_format(content, url)
            entry = Entry.model_validate_json(content)
        except (ValidationError, FileNotFoundError):
            entry = Entry()
        if entry.number != number:
            raise DamagedError(f"{url} is missing or is not an entry of a shardwright log. Restore it from a copy.")
        return entry

    def append(self, entry: Entry) -> bool:
        """False if another command took the number first."""
        return self._storage.create(self._url(entry.number), entry.model_dump_json(indent=1).encode())

    def condemned(self, entry: Entry) -> frozenset[str]:
        """Every path that an expiry has condemned so far. Such a name is never used again."""
        return frozenset(path for number in entry.expiries for path in self.read(number).condemned)

    def _url(self, number: int) -> str:
        return urls.join(self._folder, f"{number:06d}.json")
