"""The rule file, and the one evaluator that judges a live call, a recorded run and a test by it.

    rules = RuleWatcher(path).current()             # file.watching; or file.loading.load_rules(path)
    inquiry = Inquiry(rules, Proposal(tool, args))  # evaluator, questions
    inquiry.needs                                   # lock its buckets, and fetch the answers to its questions
    judgement = inquiry.judge(state, history)       # outcomes

`Rules.tool(name)` gives what the file declares of a tool. `contributions` says what each message and result
adds to a `History`. `recorded` is the `History` of traces, and `recorded.check.check_trace` judges one.
Only `file` reads anything from outside.
"""
