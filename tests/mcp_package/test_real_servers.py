"""The reference servers for files and git, with the official Python and TypeScript clients."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

import auditcore
from mcp_package.harness import HELLO, HERE, STATELESS, node_package, refused, statuses

EXAMPLES = HERE.parents[1] / "examples" / "mcp"
AUDITCORE = str(Path(sys.executable).with_name("auditcore"))
GIT_SERVER = [sys.executable, "-m", "mcp_server_git"]


@pytest.fixture
def files(tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "plan.md").write_text("one\ntwo\n")
    return tmp_path / "files"


@pytest.fixture
def file_server(files):
    return ["node", str(node_package("server-filesystem") / "dist" / "index.js"), str(files)]


def example(name):
    return str(Path(shutil.copy(EXAMPLES / name, ".")).absolute())


@contextmanager
def typescript(*server, negotiation="legacy"):
    node_package("client")
    command, pipes = ["node", HERE / "node" / "client.mjs", *server], subprocess.PIPE
    environment = os.environ | {"NEGOTIATION": negotiation}
    with subprocess.Popen(command, stdin=pipes, stdout=pipes, text=True, env=environment, cwd="/") as client:

        async def call(name, arguments):
            print(json.dumps({"name": name, "arguments": arguments}), file=client.stdin, flush=True)
            return json.loads(client.stdout.readline())

        yield call, json.loads(client.stdout.readline())
    assert client.returncode == 0


async def with_python(server, scenario, *given, **options):
    async with Client(server, **options) as client:

        async def call(name, arguments):
            return (await client.call_tool(name, arguments)).model_dump(by_alias=True)

        await scenario(call, *given)
        return client.protocol_version


def problem(result):
    return result["content"][0]["text"] if result.get("isError") else None


async def editing(call, files):
    plan, new = files / "plan.md", files / "new.md"

    async def edit(old, text):
        return problem(
            await call("edit_file", {"path": str(plan), "edits": [{"oldText": old, "newText": text}]})
        )

    assert "had not been read" in await edit("one", "1")
    await call("read_text_file", {"path": str(plan)})
    assert [await edit("one", "1"), await edit("two", "2")] == [None, None]
    assert "Could not find exact match" in await edit("seven", "7")

    plan.write_text("1\n2\nsomeone else's line\n")
    assert "someone else's line" in await edit("1", "uno")
    assert plan.read_text() == "1\n2\nsomeone else's line\n"
    assert await edit("1", "uno") is None
    assert plan.read_text() == "uno\n2\nsomeone else's line\n"

    assert "ENOENT" in problem(await call("read_text_file", {"path": str(new)}))
    for content in ("first", "second"):
        assert problem(await call("write_file", {"path": str(new), "content": content})) is None
    assert new.read_text() == "second"


def git(*words):
    return subprocess.run(["git", "-C", "repo", *words], check=True, capture_output=True, text=True).stdout


async def committing(call):
    Path("repo").mkdir()
    git("init")
    git("commit", "--allow-empty", "-m", "start")
    repo = {"repo_path": str(Path("repo").absolute())}
    for name in ("mine.txt", "theirs.txt"):
        Path("repo", name).write_text(f"{name}\n")

    await call("git_add", {**repo, "files": ["mine.txt"]})
    await call("git_diff_staged", repo)
    git("add", "theirs.txt")

    assert "theirs.txt" in problem(await call("git_commit", {**repo, "message": "Add mine"}))
    assert "no resets" in problem(await call("git_reset", repo))
    assert problem(await call("git_commit", {**repo, "message": "Add both"})) is None
    assert git("log", "--format=%s").splitlines() == ["Add both", "start"]


@pytest.fixture
def git_user(monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")


def test_the_python_client_edits_files_from_any_folder_with_a_bare_environment(file_server, files, cli):
    arguments = ["mcp", "proxy", "--rules", example("filesystem.yaml"), "--", *file_server]
    server = StdioServerParameters(command=AUDITCORE, args=arguments, cwd="/")

    assert asyncio.run(with_python(server, editing, files)) == "2025-11-25"

    edits = [status for name, status in statuses() if name == "edit_file"]
    assert edits == ["blocked", "ok", "ok", "error", "blocked", "ok"]
    assert cli("verify").code == 0


def test_the_typescript_client_edits_files_over_standard_input(file_server, files):
    proxy = [AUDITCORE, "mcp", "proxy", "--rules", example("filesystem.yaml"), "--", *file_server]

    with typescript(*proxy) as (call, _):
        asyncio.run(editing(call, files))

    assert {run.name for run in auditcore.runs()} == {
        "secure-filesystem-server",
        "tools of secure-filesystem-server",
    }


@pytest.mark.usefixtures("git_user")
def test_the_typescript_client_commits_in_the_stateless_revision(start):
    proxy = start("--rules", example("git.yaml"), "--port", 0, "--", *GIT_SERVER)

    with typescript(proxy.url, negotiation="auto") as (call, revision):
        asyncio.run(committing(call))

    assert revision == STATELESS


@pytest.mark.usefixtures("git_user")
def test_the_python_client_commits_in_a_session(start):
    proxy = start("--rules", example("git.yaml"), "--port", 0, "--", *GIT_SERVER)

    assert asyncio.run(with_python(proxy.url, committing, mode="legacy")) == "2025-11-25"


def test_a_draft_guards_the_server_as_it_stands(start, file_server, files):
    drafting = start("--out", rules := Path("rules.yaml").absolute(), "--", *file_server, command="init")
    assert drafting.wait() == 0, drafting.errors
    client = start("--rules", rules, "--", *file_server)
    client.ask("initialize", HELLO)
    plan, new = {"path": str(files / "plan.md")}, {"path": str(files / "new.md")}

    client.call("read_text_file", plan), client.call("read_text_file", new)
    (files / "plan.md").write_text("changed\n")

    assert "changed" in refused(client.call("write_file", {**plan, "content": "mine"}))
    assert "isError" not in client.call("write_file", {**new, "content": "mine"})["result"]
    moving = {"source": plan["path"], "destination": str(files / "moved.md")}
    assert "waits for a person" in refused(client.call("move_file", moving))
    assert "no tool" not in client.errors
