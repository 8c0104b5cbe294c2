tools:
  get_order: {reads: "order:{order}"}
  verify_customer: {reads: "customer:{email}"}
  refund:
    writes: "order:{order}"
    key: "{order}"
    relies_on: {order: "order:{order}"}
  give_voucher: {writes: "vouchers:{email}"}
  change_address: {writes: "address:{order}"}
  send_receipt: {writes: "mail:{to}"}

rules:
  - name: no deletes
    tools: delete_*
    forbid: true
  - name: identity first
    tools: give_voucher
    after: {tool: verify_customer, same: [email]}
  - name: the customer agrees to what is true now
    tools: refund
    after: user
  - name: delivered orders only
    tools: refund
    require: state.order.status == "delivered" && args.amount <= state.order.total
  - name: finance approves large refunds
    tools: refund
    when: args.amount > 100
    review: {role: finance}
  - name: voucher cap
    tools: give_voucher
    limit: {sum: args.amount, max: 30, per: args.email, within: 24h}
  - name: known recipients
    tools: send_*
    sourced: [to]
  - name: a refunded order is closed
    tools: change_address
    not_after: {tool: refund, same: [order]}
    else: warn
