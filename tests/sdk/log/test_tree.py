from hashlib import sha256

import pytest

from auditcore._log.tree import Tree

LEAVES = [sha256(b"\0" + bytes([number])).digest() for number in range(35)]


def by_definition(leaves):
    """RFC 6962, section 2.1."""
    if len(leaves) < 2:
        return leaves[0] if leaves else sha256().digest()
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + by_definition(leaves[:split]) + by_definition(leaves[split:])).digest()


def between(start, end):
    tree = Tree(start=start)
    for leaf in LEAVES[start:end]:
        tree.add(leaf)
    return tree.nodes


def test_any_cut_of_the_leaves_gives_the_root_of_the_definition():
    for size in range(len(LEAVES) + 1):
        for cut in range(size + 1):
            tree = Tree([*between(0, cut), *between(cut, size)])
            assert (tree.count, tree.root) == (size, by_definition(LEAVES[:size]).hex())


@pytest.mark.parametrize("node", [[2, "00" * 32], [3, "00" * 32], [0, "00" * 32], [1, "00" * 33]])
def test_a_subtree_that_cannot_stand_there_is_refused(node):
    with pytest.raises(ValueError, match="subtree"):
        Tree([*between(0, 3), node])
