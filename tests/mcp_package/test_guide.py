from pathlib import Path

from mcp_package.harness import node_package
from support.pages import ROOT
from support.walkthrough import follow


def test_the_guide_does_what_it_shows():
    Path("node_modules").symlink_to(node_package("server-filesystem").parents[1])
    follow((ROOT / "docs/guides/mcp-server.md").read_text())
