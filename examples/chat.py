"""A chat loop that prints each turn's usage and cost, and a running total.

python examples/chat.py MODEL [PROVIDER [RATES]], with OPENAI_API_KEY and, for another server, OPENAI_BASE_URL.
"""

import sys
from decimal import Decimal

from openai import OpenAI

import truemeter as tm


def main(model, provider=None, rates=None):
    client, cards = OpenAI(), rates and tm.load_rates(rates)
    messages, total, unpriced = [], Decimal(0), 0
    for line in sys.stdin:
        messages.append({"role": "user", "content": line.strip()})
        reply = client.chat.completions.create(
            model=model, messages=messages, stream=True, stream_options={"include_usage": True}
        )
        answer = ""
        with tm.metered(reply, provider=provider or client.base_url) as stream:
            for chunk in stream:
                if chunk.choices and (words := chunk.choices[0].delta.content):
                    answer += words
                    print(words, end="", flush=True)
        messages.append({"role": "assistant", "content": answer})

        usage = stream.record()
        bill = tm.price(usage, cards)
        if bill.total is None:
            unpriced += 1
        else:
            total += bill.total
        unknown = f", and {unpriced} unpriced" if unpriced else ""
        print(f"\n[{tm.summary(usage, bill)} | so far {total:f} {bill.currency}{unknown}]")


if __name__ == "__main__":
    main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 4 else sys.exit(__doc__)
