"""Runs `remote` against a loopback server and a fake endpoint, to see whether every answer is in time.

    python -m benchmarks.hearts_remote [--parallel N] [--rounds N] [--latency LOW HIGH] [--bot NAME]

Exits non-zero if an answer took a second or an acknowledgement two, for which hearts-gym would drop the seat.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.hearts.gym_server import Dealer, Loopback
from tests.hearts.support import play_a_legal_card
from tests.support.fake_endpoint import FakeEndpoint

SECONDS_ALLOWED = 1.0
SECONDS_TO_ACKNOWLEDGE = 2.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parallel", type=int, default=64, help="Deals at once (default: %(default)s)")
    parser.add_argument("--latency", type=float, nargs=2, default=(0.1, 0.9), help="Of a call (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=1, help="(default: %(default)s)")
    parser.add_argument("--bot", help="It plays in place of the fake endpoint")
    arguments = parser.parse_args()
    endpoint, rng = FakeEndpoint(reply=play_a_legal_card, keep=False), random.Random(0)
    endpoint.delay = lambda: rng.uniform(*arguments.latency)
    dealer = Dealer(arguments.rounds, num_parallel_games=arguments.parallel)
    server = Loopback(dealer)
    with tempfile.TemporaryDirectory() as folder:
        flags = {
            "--port": server.port,
            "--openai.base_url": endpoint.url,
            "--openai.model_name": endpoint.model,
            "--openai.num_requests_for_eval": arguments.parallel,
            "--env.use_wandb": "false",
            "--env.data_dir_to_save_evals": folder,
            **({"--env.policy": arguments.bot} if arguments.bot else {}),
        }
        words = [str(word) for pair in flags.items() for word in pair]
        subprocess.run([sys.executable, "-m", "envs.hearts", "remote", *words], check=True)
        share = json.loads(Path(folder, "metrics.json").read_text())["results"]["all"]["policy_share"]
    endpoint.close()
    print(f"Slowest answer {dealer.slowest:.2f} s, {dealer.illegal} illegal cards, the policy's share {share:.1%}.")
    print(f"Slowest acknowledgement {server.slowest_ack:.2f} s.")
    sys.exit(dealer.slowest >= SECONDS_ALLOWED or server.slowest_ack >= SECONDS_TO_ACKNOWLEDGE or dealer.illegal > 0)


if __name__ == "__main__":
    main()
