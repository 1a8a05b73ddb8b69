"""The CPU that the front adds to a call, against what a bare `openai` client call costs.

python -m benchmarks.front
"""

import asyncio
import subprocess
import sys
import time

from proxy.front.dialect import Completion
from proxy.front.server import Front

CALLS = 2000
CLIENT = f"""
import sys, time, openai
client = openai.OpenAI(base_url=sys.argv[1], api_key=sys.argv[2])
messages = [{{"role": "user", "content": "A PAR - BUR. " * 600}}]
client.chat.completions.create(model="FRANCE", messages=messages)
began = time.process_time()
for _ in range({CALLS}):
    client.chat.completions.create(model="FRANCE", messages=messages)
print(time.process_time() - began)
"""


class InstantGuest:
    def models(self):
        return []

    async def complete(self, request):
        return Completion(request.messages[0]["content"][:400], None, "stop", 2000, 100), lambda: None


async def main():
    async with Front() as front:
        with front.admit(InstantGuest()) as key:
            began = time.process_time()
            command = [sys.executable, "-c", CLIENT, front.base_url, key]
            client = float(await asyncio.to_thread(subprocess.check_output, command))
            ours = time.process_time() - began
    print(f"CPU ms a call: the front {1000 * ours / CALLS:.2f}, the client {1000 * client / CALLS:.2f}")
    print(f"Ratio: {ours / client:.2f}")
    return ours >= client


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
