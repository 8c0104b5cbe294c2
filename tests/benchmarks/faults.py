"""Every fault at every round trip of every scenario, on a real PostgreSQL server.

python tests/benchmarks/faults.py [SEED [SCENARIO...]]
"""

import os
import sys
from itertools import product

from measuring import scratch

from auditcore._log.signing.keys import local_signer
from support.link import Fault, Link
from support.postgres import PostgresServer
from support.simulation import SCENARIOS, simulation


def main(seed="0", *names):
    problems = 0
    with PostgresServer() as server, Link(server.url()) as link, scratch():
        local_signer(create=True)
        os.environ["AUDITCORE_STORE"] = link.url
        with simulation(link, seed) as simulated:
            for name in names or SCENARIOS:
                before = simulated.trials
                for kind, outage in product(Fault.KINDS, (True, False)):
                    for problem in simulated.every_round_trip(name, kind, outage=outage):
                        print(problem, flush=True)
                        problems += 1
                print(f"{name}: {simulated.trials - before} trials", flush=True)
    print(f"{simulated.trials} trials, {problems} problems, and the log verifies")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
