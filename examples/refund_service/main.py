"""A year in the life of a refund service, in about a minute. It needs no key and no network.

python main.py
python main.py --store postgresql://localhost/empty_database --workers 2
"""

import argparse
import http.client
import json
import sys
import tempfile
import time
from datetime import date
from itertools import cycle
from pathlib import Path

import httpx
from deployment import Deployment

ADA, BOB = "north/c-1", "south/c-2"


class Year:
    def __init__(self, deployment, workers, by_hand):
        self.by_hand = by_hand
        self.deployment, self.auditcore = deployment, deployment.auditcore
        self.auditcore("fleet init keys", show=False)
        self.auditcore("fleet add colleague --role record", show=False)
        self.payments = deployment.start("payments")
        deployment.environment["PAYMENTS_URL"] = self.payments.url
        self.workers = [deployment.start("service", key) for key in ["worker", "colleague"][:workers]]
        self._turns = cycle(range(workers))

    def next_worker(self):
        return self.workers[next(self._turns)]

    def say(self, customer, text):
        print(f"  {customer}: {text}")
        print(
            "  agent:", self.next_worker().call("POST", f"/chats/{customer}", json={"text": text})["answer"]
        )

    def refunds(self):
        return self.payments.call("GET", "/refunds")

    def two_tenants(self):
        """Two tenants have an order 1001, and one customer asks twice"""
        self.say(ADA, "This is Ada Quillfeather. Please refund 40 for order 1001.")
        self.say(BOB, "Please refund 25 for order 1001.")
        self.say(BOB, "Did that work? Please refund 25 for order 1001.")

    def approval(self):
        """A large refund waits in the console while the customer keeps typing"""
        self.say(ADA, "Please refund 900 for order 1002.")
        self.say(ADA, "Hello? It was the blue sofa.")
        link = self.deployment.console()
        token = {"Authorization": f"Bearer {link.params['token']}"}
        with httpx.Client(base_url=link.join("/api"), headers=token, trust_env=False, timeout=120) as console:
            (review,) = console.get("/reviews").json()["reviews"]
            self.auditcore(f"review approve {review['id']}", expect=2)
            path = f"/reviews/{review['id']}"
            if self.by_hand:
                print(f"  Approve it at {link.copy_with(path=path)}")
            else:
                console.post(f"{path}/approve", json={"reason": "the sofa came back"}).raise_for_status()
            while (review := console.get(path).json()["review"])["state"] == "pending":
                time.sleep(0.5)
        print(f"  console: {review['state']} ({review['note']})")
        for _ in range(2):
            print("  execute:", self.next_worker().call("POST", f"/reviews/{review['id']}/execute"))

    def cancellation(self):
        """A customer hangs up in mid-refund, and the lookup settles it when he asks again"""
        text, before = "Please refund 60 for order 1003.", len(self.refunds())
        print(f"  {BOB}: {text} (hangs up)")
        connection = http.client.HTTPConnection("127.0.0.1", self.next_worker().port)
        connection.request(
            "POST", f"/chats/{BOB}", json.dumps({"text": text}), {"Content-Type": "application/json"}
        )
        wait_until(lambda: len(self.refunds()) > before)
        connection.close()
        in_doubt = "runs --status in_doubt --format json"
        wait_until(
            lambda: any(
                run["status"] == "error" for run in json.loads(self.auditcore(in_doubt, show=False))["runs"]
            )
        )
        self.auditcore("status", expect=1)
        self.say(BOB, text)
        self.auditcore("status")

    def late_failure(self):
        """Days later the bank sends a refund back, so it can be made again"""
        webhook = f"{self.next_worker().url}/webhooks/refund-failed"
        key = next(r["key"] for r in self.refunds() if (r["tenant"], r["order"]) == ("south", "1001"))
        print("  webhook:", self.payments.call("POST", f"/refunds/{key}/bounce", params={"webhook": webhook}))
        self.say(BOB, "I have a new account. Please refund 25 for order 1001.")

    def rotation(self):
        """A worker's key is replaced"""
        self.auditcore("fleet add worker-2 --role record")
        self.workers[0].stop()
        self.workers[0] = self.deployment.start("service", "worker-2")
        self.auditcore("fleet retire worker", key="worker-2")
        for _ in self.workers:
            self.say(BOB, "Thanks for your help.")

    def erasure(self):
        """A customer is forgotten, and her refund still cannot be paid again"""
        self.next_worker().call("DELETE", f"/chats/{ADA}")
        self.auditcore("erase --subject c-1 --reason 'request 88' --apply", key="eraser")
        self.say(ADA, "Please refund 900 for order 1002.")

    def export(self):
        """The auditors ask for this quarter"""
        today = date.today()
        self.auditcore("verify", key="worker-2")
        self.auditcore(
            f"export --since {today.replace(month=(today.month - 1) // 3 * 3 + 1, day=1)} --out quarter.zip",
            key="worker-2",
        )
        self.auditcore("verify quarter.zip --key keys/trust.toml", key="worker-2")

    def ledger(self):
        """What the payment provider did"""
        for refund in self.refunds():
            print("  {id} {tenant}/{order} {amount} {state}".format(**refund))


def wait_until(happened):
    deadline = time.monotonic() + 120
    while not happened():
        if time.monotonic() > deadline:
            raise TimeoutError("the service did not get there")
        time.sleep(0.1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", default="log.db", help="an empty PostgreSQL database; default: SQLite")
    parser.add_argument("--workers", type=int, choices=(1, 2), default=1)
    parser.add_argument("--by-hand", action="store_true", help="approve in the console yourself")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the keys and the export there")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(exist_ok=True)
        with Deployment(folder, options.store) as deployment:
            year = Year(deployment, options.workers, options.by_hand)
            for scene in (
                year.two_tenants,
                year.approval,
                year.cancellation,
                year.late_failure,
                year.rotation,
                year.erasure,
                year.export,
                year.ledger,
            ):
                print(f"\n{scene.__doc__}")
                scene()
