# yaml-language-server: $schema=../../docs/rules.schema.json
# The policy of tau-bench's retail agent, as far as rules can state it.
x-order-write: &order-write
  writes: "order:{order_id}"
  relies_on: {order: "order:{order_id}"}
  no_effect: &refused type(result) == string && result.startsWith("Error")

tools:
  get_order_details: {reads: "order:{order_id}"}
  cancel_pending_order: *order-write
  modify_pending_order_*: *order-write
  return_delivered_order_items: *order-write
  exchange_delivered_order_items: *order-write
  modify_user_address: {writes: "user:{user_id}", no_effect: *refused}

rules:
  - name: identify the customer first
    tools: [get_user_details, get_order_details, cancel_*, modify_*, return_*, exchange_*]
    after: {tool: find_user_id_by_*}
    message: Find the customer's id from their e-mail address, or from their name and zip code.
  - name: only the customer's own orders
    tools: &order-writes [cancel_*, modify_pending_*, return_*, exchange_*]
    require: state.order.user_id in seen.find_user_id_by_email + seen.find_user_id_by_name_zip
  - name: only the customer's own profile
    tools: modify_user_address
    require: args.user_id in seen.find_user_id_by_email + seen.find_user_id_by_name_zip
  - name: the customer confirms
    tools: [cancel_*, modify_*, return_*, exchange_*]
    after: user
    message: Give the customer the details, and wait for a yes.

  - name: only a pending order is cancelled or modified
    tools: [cancel_*, modify_pending_*]
    require: state.order.status == "pending"
  - name: only a delivered order is returned or exchanged
    tools: [return_*, exchange_*]
    require: state.order.status == "delivered"
  - name: a cancellation has one of two reasons
    tools: cancel_*
    require: args.reason in ["no longer needed", "ordered by mistake"]

  - name: items are swapped once
    tools: &swaps [modify_pending_order_items, exchange_*]
    not_after: {tool: *swaps, same: order_id}
  - name: the items are in the order
    tools: [modify_pending_order_items, exchange_*, return_*]
    require: >
      size(args.item_ids) > 0 && args.item_ids.all(id,
        size(args.item_ids.filter(other, other == id)) <= size(state.order.items.filter(i, i.item_id == id)))
  - name: each item becomes another available variant of its product
    tools: *swaps
    require: >
      size(args.item_ids) == size(args.new_item_ids) && range(size(args.item_ids)).all(n,
        args.item_ids[n] != args.new_item_ids[n] && seen.get_product_details.exists(p,
          args.item_ids[n] in p.variants && args.new_item_ids[n] in p.variants
          && p.variants[args.new_item_ids[n]].available))

  - name: the payment method is the customer's
    tools: [modify_pending_order_items, modify_pending_order_payment, exchange_*, return_*]
    require: >
      state.order.payment_history.exists(p, p.payment_method_id == args.payment_method_id)
      || seen.get_user_details.exists(u, args.payment_method_id in u.payment_methods)
  - name: a refund goes to the original method or a gift card
    tools: return_*
    require: >
      args.payment_method_id.startsWith("gift_card")
      || args.payment_method_id == state.order.payment_history[0].payment_method_id
  - name: a new payment method differs from the old
    tools: modify_pending_order_payment
    require: args.payment_method_id != state.order.payment_history[0].payment_method_id
  - name: a gift card covers the order
    tools: modify_pending_order_payment
    when: &by-gift-card args.payment_method_id.startsWith("gift_card")
    require: >
      seen.get_user_details.exists(u,
        u.payment_methods[args.payment_method_id].balance >= state.order.payment_history[0].amount)
  - name: a gift card covers the difference in price
    tools: *swaps
    when: *by-gift-card
    require: >
      seen.get_user_details.exists(u, u.payment_methods[args.payment_method_id].balance >=
        sum(args.new_item_ids.map(id, seen.get_product_details.filter(p, id in p.variants)[0].variants[id].price))
        - sum(args.item_ids.map(id, state.order.items.filter(i, i.item_id == id)[0].price)))
