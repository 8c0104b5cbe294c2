name: auditcore diff
description: Run an agent on a suite, compare it with a baseline, and keep one pull request comment up to date.

inputs:
  suite:
    description: The suite, in YAML or JSON.
    required: true
  agent:
    description: The agent, as module:object.
    required: true
  baseline:
    description: The results to compare with. Left empty, the suite is only run.
    default: ""
  rules:
    description: A rule file, in place of the suite's. One violation in one repeat fails the job.
    default: ""
  repeats:
    description: Runs of each task.
    default: "3"
  split:
    description: dev, holdout or all.
    default: dev
  fail-on:
    description: effects, regressions, changes or none.
    default: effects
  confirm-budget:
    description: The most repeats to add for tasks with an unconfirmed difference.
    default: "100"
  github-token:
    description: The token that writes the comment. Left empty, no comment is written.
    default: ${{ github.token }}
  comment-key:
    description: Jobs with the same suite, agent and split share a comment unless this differs.
    default: ${{ toJSON(matrix) }}

outputs:
  results:
    description: The path of the results file.
    value: ${{ steps.check.outputs.results }}
  markdown:
    description: The path of the diff, in Markdown.
    value: ${{ steps.check.outputs.markdown }}

runs:
  using: composite
  steps:
    - name: Install auditcore, unless the job has
      shell: bash
      run: |
        python -c "import importlib.metadata as m; m.version('auditcore-sdk')" 2>/dev/null ||
          python -m pip install "$GITHUB_ACTION_PATH/packages/auditcore-sdk"
    - name: Run and compare
      id: check
      shell: bash
      env:
        INPUT_SUITE: ${{ inputs.suite }}
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_RULES: ${{ inputs.rules }}
        INPUT_REPEATS: ${{ inputs.repeats }}
        INPUT_SPLIT: ${{ inputs.split }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_CONFIRM_BUDGET: ${{ inputs.confirm-budget }}
        INPUT_COMMENT_KEY: ${{ inputs.comment-key }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
      run: python "$GITHUB_ACTION_PATH/action/run.py"
