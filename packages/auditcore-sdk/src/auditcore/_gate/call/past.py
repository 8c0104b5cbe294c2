"""What the log holds that bears on one request. It usually takes one round trip."""

from collections.abc import Iterable
from itertools import chain

from auditcore._gate.call.answers import edited_actions, unreported_actions
from auditcore._gate.call.facts import Fact
from auditcore._gate.call.request import Request
from auditcore._gate.call.snapshots import SnapshotQuery, fact_from, ran_since
from auditcore._gate.running.locking import Hold
from auditcore._log.events import Event, Kind
from auditcore._log.index import term
from auditcore._log.log import Fence, Wanted
from auditcore._log.reading.actions import Attempt, latest_attempt
from auditcore._log.reading.pauses import LATEST_ORDER, pauses
from auditcore._model.guarded import Review


class Past:
    def __init__(self, request: Request, hold: Hold | None, retried: Attempt | None) -> None:
        """`retried` was in doubt until just now and equals this call, which is therefore a retry of it."""
        self._request, self._log, rules = request, request.log, request.rules
        history = rules and rules.look_back()
        keyed = {key: Wanted(term("key", key)) for key in request.keys}
        reviews = Wanted(term("request", request.request_tag), 1)
        by_a_model = request.site.place.deciding_turn and not request.is_edited
        from_queue = Wanted(term("key", request.request_tag), 50 if by_a_model else 0)
        queries = {resource.tag: SnapshotQuery(request.site, resource) for _, resource in request.relied}
        self._always_fenced = [
            *(term("writes", tag) for tag in request.resource_tags),
            *(term("limit", tag) for tag in (rules.fenced if rules else ())),
        ]
        taken_over = [term("key", key) for key in retried.intent.envelope["keys"]] if retried else []
        wanted = [
            *keyed.values(),
            reviews,
            from_queue,
            LATEST_ORDER,
            *(Wanted(name, 0) for name in (*self._always_fenced, *taken_over)),
        ]
        wanted += [asked for query in queries.values() for asked in query.wanted]
        survey = self._log.survey([*wanted, *(history.wanted if history else ())], [request.resource.tag])

        self._newest = survey.newest
        self.pauses = pauses(self._log, survey)
        self.may_have_review = any(survey.events[asked] for asked in (reviews, *keyed.values()))
        self.may_have_review |= request.is_edited
        self.edited = edited_actions(request) if survey.events[reviews] and not request.is_edited else {}
        self.snapshots = {tag: query.answer(survey) for tag, query in queries.items()}
        self.seen = self._seen()
        """The facts as they were read, or the first resource that never was."""
        if history:
            history.read(survey)

        under = {
            key: [e.action for e in survey.events[asked][::-1] if e.action] for key, asked in keyed.items()
        }
        self.from_this_call = {action for key in request.own_keys for action in under[key]}
        self.from_this_call.update(action for action, waited in self.edited.items() if waited)
        self.unreported = unreported_actions(
            request, () if self.from_this_call else survey.events[from_queue]
        )
        taken_up = [*self.edited, *self.unreported, *([retried.id] if retried else [])]
        self.attempts = self._latest(chain(*under.values(), taken_up))
        """By action id: those made under this request's keys."""
        enclosing = {around.acting_on for around in hold.around} if hold else set()
        blocking = set(survey.unsettled[request.resource.tag]) - enclosing - self.attempts.keys()
        self.own_doubts = [attempt for attempt in self.attempts.values() if attempt.unsettled]
        self.other_doubts = [
            attempt for attempt in self._latest(sorted(blocking)).values() if attempt.unsettled
        ]

    def _latest(self, actions: Iterable[str]) -> dict[str, Attempt]:
        return {
            action: found for action in dict.fromkeys(actions) if (found := latest_attempt(self._log, action))
        }

    def fence(self, keys: Iterable[str], reviews: Iterable[Review | None]) -> Fence:
        """It holds while nothing has touched these, the request's resources, or its limits."""
        watched = [*(term("key", key) for key in keys), *(term("review", r.id) for r in reviews if r)]
        return Fence({name: self._newest[name] for name in (*watched, *self._always_fenced)})

    def free_id(self) -> str:
        """After a lookup found nothing the id stays, in case the first request arrives after all."""
        for attempt in self.attempts.values():
            same = attempt.call.arguments_tag == self._request.arguments_tag
            if attempt.last.kind == Kind.ABSENT and same:
                return attempt.id
        generation = 0
        while (action_id := self._request.action_id(generation)) in self.attempts:
            generation += 1
        return action_id

    def _seen(self) -> list[Fact] | str:
        """Finding them gives the step its edges, which a blocked or repeated write keeps too."""
        request = self._request
        queued = {(f.name, f.tag): f for f in request.approved.facts} if request.approved else {}
        found, unread = [], None
        for name, resource in request.relied:
            if fact := queued.get((name, resource.tag)):
                reads = [self._log.event(fact.read_event or 0)]
            elif snapshot := self.snapshots[resource.tag]:
                # Its own write excuses no call that equals one which has run: only staleness stops that one.
                again = snapshot.carried and ran_since(self._log, request.arguments_tag, snapshot.read)
                reads = [snapshot.read, event := snapshot.read if again else snapshot.latest]
                fact = fact_from(self._log, name, event, request.write)
            else:
                unread = unread or resource.name
                continue
            found.append(fact)
            for read in reads:
                if read and read.run == request.site.run:
                    request.site.step.rests_on(read.step or "", resource.name)
        return unread or found

    def watch(self, asked: Event) -> None:
        """Let `fence` cover this review and its keys, as they are now."""
        keys = (term("key", key) for key in asked.envelope.get("keys", ()))
        watched = [Wanted(name, 0) for name in (term("review", asked.review or ""), *keys)]
        self._newest = {**self._log.survey(watched).newest, **self._newest}
