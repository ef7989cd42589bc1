"""Runs the fake until it is signalled. Its one line of output is its URL and its key."""

import argparse
import signal

from . import API_KEY, STREAMS, FakeStripe, seed_business, seed_every_stream


def synthetic_stream(text: str) -> tuple[str, int]:
    name, _, count = text.partition("=")
    if name not in STREAMS or not count.isdecimal():
        raise argparse.ArgumentTypeError("give a stream and a count, such as charge=1000000")
    return name, int(count)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m fakes.stripe", description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="default: any free one")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--business", type=int, default=0, metavar="CUSTOMERS",
                        help="hold a year of a subscription business")
    parser.add_argument("--every-stream", type=int, default=0, metavar="COUNT",
                        help="hold this many objects in each top-level stream")
    parser.add_argument("--synthetic", type=synthetic_stream, action="append", default=[],
                        metavar="STREAM=COUNT", help="hold a huge read-only stream")
    parser.add_argument("--latency", type=float, default=0, metavar="SECONDS")
    parser.add_argument("--rate-limit", type=float, metavar="PER_SECOND")
    parser.add_argument("--endpoint-rate-limit", type=float, metavar="PER_SECOND")
    parser.add_argument("--fault-rate", type=float, default=0, metavar="SHARE")
    parser.add_argument("--ideal", action="store_true",
                        help="events in the pinned version, a full key, and every product on")
    options = parser.parse_args()

    endings = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, endings)  # before any thread starts
    with FakeStripe(options.seed, options.port) as stripe:
        if options.ideal:
            stripe.make_ideal()
        if options.every_stream:
            seed_every_stream(stripe.account, options.every_stream)
        if options.business:
            seed_business(stripe.account, options.business)
        for name, count in options.synthetic:
            stripe.account.synthesize(name, count)
        stripe.latency, stripe.fault_rate = options.latency, options.fault_rate
        stripe.rate_limit = options.rate_limit
        stripe.endpoint_rate_limit = options.endpoint_rate_limit
        print(stripe.url, API_KEY, flush=True)
        signal.sigwait(endings)


main()
