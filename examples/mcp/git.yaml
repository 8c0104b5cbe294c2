# For mcp-server-git: a commit holds only what the agent has seen staged.
tools:
  git_diff_staged: {reads: "staged:{repo_path}"}
  git_commit:
    writes: "staged:{repo_path}"
    relies_on: {staged: "staged:{repo_path}"}

rules:
  - name: no resets
    tools: git_reset
    forbid: true
