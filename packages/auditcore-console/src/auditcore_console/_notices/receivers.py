"""What a message looks like for each kind of receiver."""

import base64
import hashlib
import hmac
import html
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from auditcore_console._notices.due import Notice, timestamp

_LINES_IN_A_DIGEST = 10
_LONGEST_TEXT = 3000
"""Slack refuses a message with a longer text in a block."""


class Message(NamedTuple):
    body: bytes
    headers: dict[str, str]


@dataclass(frozen=True)
class Slack:
    """An incoming webhook. Recorded text goes only into `plain_text`, so it cannot link or mention."""

    url: str = field(repr=False)
    console_url: str

    name: ClassVar = "slack"
    for_people: ClassVar = True
    most_at_once: ClassVar = 100_000
    seconds_between: ClassVar = 1.0

    def message(self, notices: Sequence[Notice]) -> Message:
        if len(notices) == 1:
            headline, blocks = notices[0].headline, _blocks(notices[0], notices[0].details)
        else:
            headline = f"{len(notices):,} reviews and actions need a person"
            shown = notices[:_LINES_IN_A_DIGEST]
            blocks = [_link(self.console_url, headline), *(b for n in shown for b in _blocks(n, None))]
            if more := len(notices) - len(shown):
                blocks.append(_plain(f"And {more:,} more."))
        body = {"text": headline, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}
        return Message(json.dumps(body).encode(), {})


def _blocks(notice: Notice, details: dict[str, Any] | None) -> list[dict[str, Any]]:
    lines = [f"Tool: {notice.tool}"]
    for name, value in (details or {}).items():
        if value:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            lines.append(f"{name.capitalize()}: {text}")
    return [_link(notice.url, notice.headline), _plain("\n".join(lines))]


def _link(url: str, headline: str) -> dict[str, Any]:
    text = f"*<{html.escape(url, quote=False)}|{headline}>*"
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}


def _plain(text: str) -> dict[str, Any]:
    text = html.escape(text.encode(errors="replace").decode(), quote=False)
    if len(units := text.encode("utf-16-le")) > 2 * _LONGEST_TEXT:
        text = units[: 2 * _LONGEST_TEXT - 2].decode("utf-16-le", errors="ignore")
        text = (text[:-4] + text[-4:].partition("&")[0]) + "…"
    return {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}


@dataclass(frozen=True)
class Webhook:
    """Signed as the Standard Webhooks specification says, with each key, so that keys can be rotated."""

    url: str = field(repr=False)
    keys: Sequence[bytes] = field(repr=False)

    name: ClassVar = "webhook"
    for_people: ClassVar = False
    most_at_once: ClassVar = 50
    seconds_between: ClassVar = 0.1

    def message(self, notices: Sequence[Notice]) -> Message:
        if len(notices) == 1:
            name, payload = notices[0].id, _payload(notices[0])
        else:
            name = "msg_" + hashlib.sha256(" ".join(n.id for n in notices).encode()).hexdigest()[:32]
            listed = {"notices": [{"id": notice.id, **_payload(notice)} for notice in notices]}
            payload = {"type": "backlog", "timestamp": timestamp(notices[-1].at), "data": listed}
        body, now = json.dumps(payload, separators=(",", ":")).encode(), str(int(time.time()))
        digests = (hmac.digest(key, f"{name}.{now}.".encode() + body, "sha256") for key in self.keys)
        signatures = " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests)
        return Message(body, {"webhook-id": name, "webhook-timestamp": now, "webhook-signature": signatures})


def _payload(notice: Notice) -> dict[str, Any]:
    data = {"id": notice.about, "tool": notice.tool, "run": notice.run, "url": notice.url}
    return {"type": notice.type, "timestamp": timestamp(notice.at), "data": data | (notice.details or {})}


Receiver = Slack | Webhook
