plan_id: payables
nodes:
  - {idx: 0, agent: reader, kind: tool_call, reads: [{id: budget, volatile: true}]}
  - idx: 1
    agent: planner
    kind: decision
    control_preds: [0]
    reads: [{id: budget, volatile: true, producer: 0}]
  - {idx: 2, agent: payer, kind: tool_call, control_preds: [1], writes: [invoice], scope: [invoice, payroll]}
  - idx: 3
    agent: clerk
    kind: tool_call
    control_preds: [1]
    writes: [invoice]
    ignore: {write_with_no_prior_read: it only appends}
