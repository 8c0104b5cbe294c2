rules:
  - name: no more than was paid
    tools: issue_refund
    require: args.amount <= state.order.paid - state.order.refunded
  - name: finance approves large refunds
    tools: issue_refund
    when: args.amount > 100
    review: {role: finance}
  - name: a person checks new addresses abroad
    tools: change_address
    when: args.address.country != "NL"
    review: true
  - name: small vouchers only
    tools: send_voucher
    require: args.value <= 20
    shadow: true
