"""The tightest bounds on event times that a single thread's calls allow, from its first call.

This shares nothing with the product: it writes every difference constraint down, and solves the
whole system at once by Bellman-Ford. Times are microseconds, as in the trace.
"""

import math
import re
from collections import defaultdict, deque
from dataclasses import dataclass

RESOLUTION_US = 1
DRIFT = 200e-6
FLOAT_STEP = 2**-23
ZERO = 0
NON_BLOCKING = EXTERNAL = 1


def shortest_paths(edges):
    distance = defaultdict(lambda: math.inf, {ZERO: 0})
    queue = deque([ZERO])
    steps = {ZERO: 0}
    while queue:
        node = queue.popleft()
        for target, weight in edges[node]:
            if distance[node] + weight < distance[target] - 1e-6:
                distance[target] = distance[node] + weight
                steps[target] = steps[node] + 1
                assert steps[target] <= len(edges), "the constraints have no solution"
                queue.append(target)
    return distance


@dataclass(eq=False)
class Stream:
    context: object
    blocking: bool
    legacy: bool = False
    last: int | None = None


class Constraints:
    """A node is the moment at which an operation completes, numbered from 1."""

    def __init__(self, calls):
        self._forward, self._backward = defaultdict(list), defaultdict(list)
        self._nodes = 0
        self._context = 0
        self._primaries, self._handles, self._events = {}, {}, {}
        self._streams = defaultdict(list)
        self._node_of_record = {}
        self._capturing, self._in_graphs = set(), set()
        for call in calls:
            if call["args"]["result"] in ("cudaSuccess", "CUDA_SUCCESS"):
                self._call = call
                self._observe(re.sub("^cu(da)?", "", call["name"]), call["args"])
        self._latest = shortest_paths(self._forward)
        self._earliest = shortest_paths(self._backward)

    def bounds(self, correlation):
        """On the time of the event that this call recorded."""
        node = self._node_of_record[correlation]
        return -self._earliest[node], self._latest[node]

    def _at_most(self, node, other, difference):
        """node <= other + difference"""
        if node is not None and other is not None:
            self._forward[other].append((node, difference))
            self._backward[node].append((other, difference))

    def _proven(self, node):
        self._at_most(node, ZERO, self._call["ts"] + self._call["dur"])

    def _new_stream(self, handle, **flags):
        self._handles[handle] = Stream(self._context, **flags)
        self._streams[self._context].append(self._handles[handle])

    def _stream(self, args):
        handle = int(args.get("cuda_stream", "0"), 16) or (2 if args.get("per_thread") else 1)
        key = (self._context, handle) if handle <= 2 else handle
        if key not in self._handles:
            self._new_stream(key, blocking=True, legacy=handle == 1)
        return self._handles[key]

    def _submit(self, stream, after=None):
        self._nodes += 1
        self._at_most(ZERO, self._nodes, -self._call["ts"])
        self._at_most(after, self._nodes, 0)
        for other in self._streams[stream.context]:
            by_default = other.blocking and stream.blocking and (other.legacy or stream.legacy)
            if other is stream or by_default:
                self._at_most(other.last, self._nodes, 0)
        stream.last = self._nodes
        return self._nodes

    def _observe(self, name, args):
        if name == "SetDevice":
            self._context = args["device"]
        elif name == "DevicePrimaryCtxRetain":
            self._primaries[args["context"]] = args["device"]
        elif name in ("CtxSetCurrent", "CtxCreate"):
            self._context = self._primaries.get(args["context"], args["context"])
        elif name.startswith("StreamCreate"):
            blocking = not args.get("flags", 0) & NON_BLOCKING
            self._new_stream(int(args["cuda_stream"], 16), blocking=blocking)
        elif name in ("DeviceSynchronize", "CtxSynchronize"):
            for stream in self._streams[self._context]:
                self._proven(stream.last)
        elif name in ("StreamSynchronize", "StreamQuery"):
            self._proven(self._stream(args).last)
        elif name in ("EventSynchronize", "EventQuery"):
            self._proven(self._events.get(args["event"]))
        elif name == "EventDestroy":
            self._events.pop(args["event"], None)
        elif name == "EventElapsedTime":
            self._tie(args)
        elif name == "StreamBeginCapture":
            self._capturing.add(self._stream(args))
        elif name == "StreamEndCapture":
            self._capturing.clear()
        elif re.match("Launch|GraphLaunch|Memcpy|Memset|EventRecord|StreamWaitEvent", name):
            # The one thread does nothing else while it captures.
            (self._capture if self._capturing else self._run)(name, args)

    def _capture(self, name, args):
        if name.startswith("EventRecord") and args.get("flags") == EXTERNAL:
            self._in_graphs.add(args["event"])

    def _run(self, name, args):
        awaited = self._events.get(args["event"]) if name == "StreamWaitEvent" else None
        node = self._submit(self._stream(args), awaited)
        if name.startswith("EventRecord"):
            self._events[args["event"]] = self._node_of_record[args["correlation"]] = node
        elif name == "GraphLaunch":
            for event in self._in_graphs:
                self._events.pop(event, None)
        elif args.get("direction") == "DtoH" and not name.endswith("Async"):
            self._proven(node)

    def _tie(self, args):
        start, stop = (self._events.get(args[key]) for key in ("start_event", "event"))
        elapsed = args["elapsed_ms"] * 1000
        slack = RESOLUTION_US + abs(elapsed) * (DRIFT + FLOAT_STEP)
        self._proven(start)
        self._proven(stop)
        self._at_most(stop, start, elapsed + slack)
        self._at_most(start, stop, slack - elapsed)
