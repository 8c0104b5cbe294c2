"""Drafting a rule file from recorded runs. `drafting.draft` holds the order:

    calls      each tool call, and whether it succeeded (`failures`)
    tools      which tools read and write (`kinds`), their resources, and what each write relies on
    proposals  rules that may hold, from a quick look at the calls
    evidence   what the evaluator of `check` says of each
    choosing   those that held, less the implied, merged across tools
    text       the YAML, with the evidence in comments

Names of tools and fields reach the draft through `paths`, and values only through `privacy`.
"""
