"""Opens the console on a store with a week of a shop's support, to which new customers keep coming.

python main.py [any option of `auditcore serve`]

It needs no key and no network, and removes its store at the end.
"""

import os
import random
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from importlib.metadata import entry_points
from itertools import count
from unittest.mock import patch

import shop

import auditcore

DAY = 86400
GOODS = [("kettle", 45), ("desk lamp", 79), ("blanket", 60), ("mirror", 95), ("vase", 32), ("stool", 88)]
LARGE_GOODS = [("armchair", 640), ("bookcase", 285), ("dining table", 920), ("rug", 210)]
chance, numbers = random.Random(7), count(20_417)


def new_order(goods):
    order, (item, paid) = f"A-{next(numbers)}", chance.choice(goods)
    shop.ORDERS[order] = {"item": item, "paid": paid, "refunded": 0, "status": "delivered"}
    return f"customer-{chance.randrange(100, 160)}", order, item, paid


def refund(goods=GOODS, extra=0, times=1, think=lambda: None):
    customer, order, item, paid = new_order(goods)
    wish = f"The {item} from order {order} arrived damaged. Can I have my money back?"
    for _ in range(times):
        arguments = {"order": order, "amount": paid + extra, "method": "card"}
        shop.serve_customer(customer, wish, shop.issue_refund, arguments, think)
        wish = "Did that work? Please refund it."
    return order


def large_refund(**options):
    return refund(LARGE_GOODS, **options)


def greedy_refund(**options):
    refund(extra=40, **options)


def repeated_refund(**options):
    refund(times=2, **options)


def voucher(**options):
    customer, order, item, _ = new_order(GOODS)
    arguments = {"order": order, "value": chance.choice([10, 10, 15, 25])}
    shop.serve_customer(customer, f"My {item} came a week late.", shop.send_voucher, arguments, **options)


def move_abroad(**options):
    customer, order, item, _ = new_order(GOODS)
    arguments = {"order": order, "address": {"street": "Example Street 12", "city": "Lyon", "country": "FR"}}
    wish = f"I have moved. Please send the new {item} to Example Street 12 in Lyon."
    shop.serve_customer(customer, wish, shop.change_address, arguments, **options)


def any_customer(**options):
    kinds = {refund: 10, voucher: 6, large_refund: 3, greedy_refund: 2, repeated_refund: 2, move_abroad: 1}
    chance.choices(list(kinds), list(kinds.values()))[0](**options)


@contextmanager
def earlier(seconds):
    """Sets this process's clock back, so that the overview has a past."""
    now, now_ns, back = time.time, time.time_ns, int(seconds)
    with patch("time.time", lambda: now() - back), patch("time.time_ns", lambda: now_ns() - back * 10**9):
        yield


def record_a_week():
    for day, customers in zip(range(6, -1, -1), (14, 22, 19, 27, 24, 12, 16), strict=True):
        with earlier(day * DAY + 3 * 3600):
            for _ in range(customers):
                any_customer()
            for review in auditcore.reviews():
                auditcore.approve(review.id, by="finance-desk", role="finance")
                auditcore.execute(review.id)
    with earlier(50 * 60), patch.dict(shop.PROVIDER, answers=False):
        refund()
    with earlier(25 * 60):
        shop.ORDERS[large_refund()]["status"] = "return received"
    with earlier(9 * 60):
        move_abroad()
    with earlier(2 * 60):
        large_refund()


def keep_customers_coming(stop):
    while not stop.wait(3):
        any_customer(think=lambda: stop.wait(2))


if __name__ == "__main__":
    # The demo must not reach a real store, key or webhook.
    for name in [name for name in os.environ if name.startswith("AUDITCORE_")]:
        if name != "AUDITCORE_CONSOLE_TOKEN":
            del os.environ[name]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        auditcore.configure(rules=shop.RULES)
        record_a_week()
        stop = threading.Event()
        (traffic := threading.Thread(target=keep_customers_coming, args=(stop,))).start()
        try:
            command = entry_points(group="console_scripts")["auditcore"].load()
            command(["serve", "--app", "shop", "--role", "finance", *sys.argv[1:]])
        finally:
            stop.set()
            traffic.join()
