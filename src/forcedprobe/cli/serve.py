"""`forcedprobe serve`"""

import argparse
import gc
import os

from ..errors import ForcedProbeError
from .options import add_detector_options, add_server_options, load_detector

_KEY = "FORCEDPROBE_API_KEY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_detector_options(add)
    add_server_options(add, "upstream")
    add("--host", default="127.0.0.1", help=f"any but loopback needs a key in {_KEY} (default: 127.0.0.1)")
    add("--port", type=int, default=8080, help="(default: 8080)")
    add("--withhold", nargs="?", const="[withheld]", metavar="TEXT", help="replace untrusted sentences")
    add("--max-requests", type=int, default=64, metavar="N", help="at once; more get 429 (default: 64)")
    add("--max-bytes", type=int, default=10**6, metavar="N", help="a larger request gets 413 (default: 1 MB)")


def main(arguments: argparse.Namespace) -> int:
    from ..detection import prompting, remote, saved
    from ..detection.scoring.scorer import NO_GUARDS

    with remote.needing_the_extra():
        import uvicorn

        from ..server.app import LOOPBACK, Server, Worker
    key, fitted = os.environ.get(_KEY, "").strip(), saved.Fitted.read(arguments.detector)
    upstream = remote.Endpoint.of("upstream", arguments.upstream, arguments.upstream_model)
    for cause, applies in {
        f"listening on {arguments.host} needs a key. Set {_KEY}": not key and arguments.host not in LOOPBACK,
        "--port is 0 to 65535": not 0 <= arguments.port < 2**16,
        "--max-requests and --max-bytes are at least 1": min(arguments.max_requests, arguments.max_bytes) < 1,
        NO_GUARDS: not fitted.scorer.coverage,
        "this detector knows only short answers. Fit one with --replies": not fitted.template.replies,
        "clients would not send this detector's --prompt": fitted.template.text != prompting.SLOT,
    }.items():
        if applies:
            raise ForcedProbeError(f"Cannot serve: {cause}.")
    if upstream and not upstream.model and len(upstream.models()) > 1:  # the promise is about one of them
        upstream.choose_model(fitted.model.source)
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "64")  # or a kernel for each length of text takes hundreds of MB
    worker = Worker(load_detector(arguments))
    print(f"{worker.detector.promise}.", flush=True)
    app = Server(worker, upstream, key, arguments).app
    gc.freeze()  # which makes full collections quick. Other commands skip them, but a server would grow.
    gc.set_threshold(*gc.get_threshold()[:2], 10)
    uvicorn.run(app, host=arguments.host, port=arguments.port, access_log=False)  # a URL may hold a key
    return 0
