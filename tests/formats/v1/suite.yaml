# results.json and reveal-state.json were written by runs of this suite.
suite: refunds
holdout_fraction: 0
max_holdout_reveals: 1
reads: [stock]
ignore: [refund.note]
tasks:
  - id: refund
    input: {order: A1}
    tolerance: {refund.amount: 1%}
    expect: {order: [stock before refund]}
  - id: crash
