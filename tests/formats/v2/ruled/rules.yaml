rules:
  - {name: customer first, tools: desk_refund, after: {tool: desk_look_up}}
  - {name: known accounts, tools: desk_refund, sourced: to}
  - {name: cap, tools: desk_refund, limit: {sum: args.amount, max: 150, per: labels.subject, within: 36500d}}
  - {name: finance, tools: desk_refund, when: args.amount > 100, review: {role: finance, people: 2}}
