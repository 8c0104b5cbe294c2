"""The Merkle tree over a log's events, hashed as in RFC 6962, in memory that grows with its height only."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any

Proof = list[list[Any]]
"""Whole subtrees from left to right, each as [number of leaves, hash in hex]."""


def leaf(seq: int, envelope: bytes) -> bytes:
    return sha256(b"\0" + seq.to_bytes(8) + envelope).digest()


class Tree:
    """The leaves from number `start` on, as the fewest whole subtrees. Only one from 0 has a root."""

    def __init__(self, nodes: Iterable[Any] = (), *, start: int = 0) -> None:
        self.count = start
        self._nodes: list[tuple[int, bytes]] = []
        self.extend(nodes)

    def add(self, node: bytes, width: int = 1) -> None:
        self.count += width
        nodes = self._nodes
        while nodes and nodes[-1][0] == width and not self.count % (2 * width):
            node, width = sha256(b"\1" + nodes.pop()[1] + node).digest(), 2 * width
        nodes.append((width, node))

    def extend(self, nodes: Iterable[Any]) -> None:
        """Raises ValueError or TypeError unless each is a subtree that can stand in its place."""
        for width, digest in nodes:
            if type(width) is not int or width < 1 or width.bit_count() != 1 or self.count % width:
                raise ValueError("a subtree is out of place")
            if len(node := bytes.fromhex(digest)) != sha256().digest_size:
                raise ValueError("a subtree's hash has the wrong length")
            self.add(node, width)

    @property
    def nodes(self) -> Proof:
        return [[width, node.hex()] for width, node in self._nodes]

    @property
    def root(self) -> str:
        *others, (_, node) = self._nodes or [(0, sha256().digest())]
        for _, left in reversed(others):
            node = sha256(b"\1" + left + node).digest()
        return node.hex()
