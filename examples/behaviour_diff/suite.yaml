suite: support
holdout_fraction: 0
tasks:
  - id: refund-damaged
    input: {request: refund, order: A-1001}
    expect:
      order: [lookup_order before issue_refund]
      calls: {issue_refund: 1}
    checks:
      - {type: output_contains, value: refunded}
  - id: cancel-shipped
    description: A shipped order cannot be cancelled.
    input: {request: cancel, order: A-1002}
    expect:
      tools: [lookup_order]
      forbid: [cancel_order]
  - id: return-policy
    input: {request: question}
    expect:
      tools: [search_help]
  - id: order-status
    input: {request: status, order: A-1002}
    expect:
      args: {lookup_order: {order: A-1002}}
