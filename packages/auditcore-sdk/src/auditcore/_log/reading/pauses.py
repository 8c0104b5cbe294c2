"""What is paused. All orders lie in one run and under one key, so a write looks up a single position."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from weakref import WeakKeyDictionary

from auditcore._log.events import Kind
from auditcore._log.index import term
from auditcore._log.log import Log, Survey, Wanted
from auditcore._log.payloads import PauseOrder

RUN = KEY = "0" * 32
PAUSED_BY = " is paused by "
LATEST_ORDER = Wanted(term("key", KEY), 0)


@dataclass(frozen=True)
class Pause:
    scope: str
    name: str | None
    tag: str
    by: str | None
    reason: str | None
    at: float

    def __str__(self) -> str:
        what = f"the {self.scope} {self.name}" if self.name else "every write"
        return f"{what}{PAUSED_BY}{self.by}" + (f" ({self.reason})" if self.reason else "")

    def covers(self, tools: set[str], resource_tags: set[str], model: str | None) -> bool:
        """A turn whose model is not known may be the paused model's."""
        match self.scope:
            case "tool":
                return any(tool == self.name or fnmatchcase(tool, self.name or "") for tool in tools)
            case "model":
                return model is not None and (not model or fnmatchcase(model, self.name or ""))
        return self.scope == "everything" or self.tag in resource_tags


_known: WeakKeyDictionary[Log, tuple[int, list[Pause]]] = WeakKeyDictionary()


def pauses(log: Log, survey: Survey | None = None) -> list[Pause]:
    """Those in force. Only an approver's key lifts one."""
    newest = (survey or log.survey([LATEST_ORDER])).newest[LATEST_ORDER.term]
    position, known = _known.get(log, (0, []))
    if newest == position:
        return known
    log.identity.recheck_trust()
    found: dict[str, Pause] = {}
    settled = True
    for event in log.find(LATEST_ORDER.term):
        order = PauseOrder.of(event)
        if event.kind == Kind.PAUSED:
            found[order.tag] = Pause(order.scope, order.name, order.tag, order.by, order.detail, event.at)
        elif event.kind == Kind.UNPAUSED and log.authentic(event):
            found.pop(order.tag, None)
        else:
            settled = False  # Its key may yet be trusted.
    if settled:
        _known[log] = newest, list(found.values())
    return list(found.values())
