"""LangGraph's store reports to no callback. This one notes what each node reads from it and writes to it."""

from collections.abc import Iterable
from typing import Any

from langgraph.store.base import BaseStore, GetOp, Op, PutOp, Result, SearchOp

from auditcore_langgraph._context.frames import ambient


class WatchedStore(BaseStore):
    """Each method goes to the store's own, which may do more than call `batch`."""

    def __init__(self, store: BaseStore) -> None:
        self.store = store
        self.supports_ttl, self.ttl_config = store.supports_ttl, store.ttl_config

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "store"), name)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return _noted(ops := list(ops), self.store.batch(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return _noted(ops := list(ops), await self.store.abatch(ops))

    def get(self, namespace: tuple[str, ...], key: str, **options: Any) -> Any:
        return _note("reads", namespace, key, self.store.get(namespace, key, **options))

    async def aget(self, namespace: tuple[str, ...], key: str, **options: Any) -> Any:
        return _note("reads", namespace, key, await self.store.aget(namespace, key, **options))

    def put(self, namespace: tuple[str, ...], key: str, *args: Any, **options: Any) -> None:
        self.store.put(namespace, key, *args, **options)
        _note("writes", namespace, key)

    async def aput(self, namespace: tuple[str, ...], key: str, *args: Any, **options: Any) -> None:
        await self.store.aput(namespace, key, *args, **options)
        _note("writes", namespace, key)

    def delete(self, namespace: tuple[str, ...], key: str) -> None:
        self.store.delete(namespace, key)
        _note("writes", namespace, key)

    async def adelete(self, namespace: tuple[str, ...], key: str) -> None:
        await self.store.adelete(namespace, key)
        _note("writes", namespace, key)

    def search(self, *args: Any, **options: Any) -> Any:
        return _found(self.store.search(*args, **options))

    async def asearch(self, *args: Any, **options: Any) -> Any:
        return _found(await self.store.asearch(*args, **options))


def watched_store(store: BaseStore | None) -> BaseStore | None:
    return store if store is None or isinstance(store, WatchedStore) else WatchedStore(store)


def _note(how: str, namespace: tuple[str, ...], key: str, result: Any = None) -> Any:
    if (frame := ambient()) and frame.node:
        with frame.scope.observing():
            frame.node.touch(how, "store:" + "/".join((*namespace, str(key))), "observed")
    return result


def _found(items: Any) -> Any:
    for item in items:
        _note("reads", item.namespace, item.key)
    return items


def _noted(ops: list[Op], results: list[Result]) -> list[Result]:
    for op, result in zip(ops, results, strict=False):
        if isinstance(op, GetOp | PutOp):
            _note("reads" if isinstance(op, GetOp) else "writes", op.namespace, op.key)
        elif isinstance(op, SearchOp):
            _found(result)
    return results
