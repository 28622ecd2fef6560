# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The sections that put skiff beside TCP on slow, long, shared and tunnelled paths."""
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import plot
from machine import BUILD, SUBJECT, Link, Machine, Step, run_on_two_nodes
from report import Cell, heading, paragraph, table

WIRE, ROUTER, VXLAN = Link("wire", 1500), Link("router", 1500), Link("vxlan", 1500)
MEGABITS = 100
DEEP, MEDIUM, SHALLOW = f"fifo:{MEGABITS}:1000", f"bytes:{MEGABITS}:256", f"bytes:{MEGABITS}:30"
QUEUES = {DEEP: "1,000 packets", MEDIUM: "256 KiB", SHALLOW: "30 KiB"}
OPERATIONS = {"writes": "WRITE", "reads": "READ"}
PLOT = BUILD / "bench/goodput-by-delay.svg"
SLOW_METHOD = f"""The link has {MEGABITS} Mbit/s each way. Goodput is in MB/s, over 3 s after 1 s to
    settle. A QP keeps four messages of 64 KiB in flight, with ACK timeout 14."""


class Scene(NamedTuple):
    """`paths.sh` explains the path, and the probe's `struct job` the fields after the amount."""
    link: Link
    path: str
    kind: str = "writes"
    amount: int = 3000
    settle: int = 1000
    qps: int = 1
    tcp: int = 0
    size: int = 65536
    depth: int = 4
    timeout: int = 14
    small: int = 0

    def __str__(self) -> str:
        options = [f"{name}={getattr(self, name)}" for name in self._fields[4:]]
        return ",".join([f"{self.path}@{self.kind}:{self.amount}", *options])

    def by_tcp(self) -> "Scene":
        return self._replace(kind="writes", qps=0, tcp=self.qps)


class Figures:
    """Runs each distinct scene once, all in one guest."""

    def __init__(self, machine: Machine, scenes: Iterable[Scene]) -> None:
        labels: dict[Link, list[str]] = {}
        for scene in dict.fromkeys(scenes):
            labels.setdefault(scene.link, []).append(str(scene))
        self.results = machine.run([Step(SUBJECT, link, labels[link], tool="scene")
                                    for link in labels], cost=True)

    def of(self, scene: Scene, detail: str = "") -> float:
        return self.results.median(SUBJECT, scene.link, f"{scene}/{detail}".rstrip("/"))

    def of_tcp(self, scene: Scene) -> float:
        return self.of(scene.by_tcp(), "tcp")

    def check(self, scenes: Iterable[Scene]) -> None:
        """For the tables that have no column of failures."""
        for scene in scenes:
            if failed := self.of(scene, "failed"):
                paragraph(f"**{failed:.0f} QPs failed** in `{scene}` on {scene.link}.")


def with_tcp(scenes: Iterable[Scene]) -> list[Scene]:
    return [each for scene in scenes for each in (scene.by_tcp(), scene)]


def ratio(ours: float, theirs: float) -> float | None:
    return ours / theirs if theirs else None


def beside(ours: float, tcp: float) -> list[Cell]:
    return [ours, tcp, ratio(ours, tcp)]


def queue_table(figures: Figures, scenes: Iterable[Scene]) -> None:
    table(["Queue", "Operation", "Connections", SUBJECT, "TCP", "× TCP", "Smallest share",
           "Failed QPs", "Failed TCP"],
          [[QUEUES[scene.path], OPERATIONS[scene.kind], scene.qps,
            *beside(figures.of(scene), figures.of_tcp(scene)), figures.of(scene, "least"),
            figures.of(scene, "failed"), figures.of(scene.by_tcp(), "tcp-failed")]
           for scene in scenes])


def both_table(figures: Figures, title: str, writes: Mapping[str, Scene]) -> None:
    rows: list[list[Cell]] = []
    for name, scene in writes.items():
        write, read = (figures.of(scene._replace(kind=kind)) for kind in OPERATIONS)
        tcp = figures.of_tcp(scene)
        rows.append([name, write, read, tcp, ratio(write, tcp), ratio(read, tcp)])
    table([title, "WRITE", "READ", "TCP", "WRITE × TCP", "READ × TCP"], rows)
    figures.check(both_ways(writes.values()))


def both_ways(scenes: Iterable[Scene]) -> list[Scene]:
    return [scene._replace(kind=kind) for scene in scenes for kind in OPERATIONS]


def queues(machine: Machine) -> None:
    """RC, UD and UC through a slow link's queue at the sender, beside TCP"""
    scenes = [*both_ways([Scene(WIRE, DEEP, qps=40)]), Scene(WIRE, SHALLOW, "reads"),
              Scene(WIRE, MEDIUM, qps=1000, size=16384, depth=1)]
    unreliable = {"UD, 12,000 of 1 KiB, 16 in flight": Scene(WIRE, DEEP, "ud", 12000, size=1024,
                                                             depth=16),
                  "UC, 12 of 1 MiB, one in flight": Scene(WIRE, DEEP, "uc", 12, size=1 << 20,
                                                          depth=1)}
    one_stream = Scene(WIRE, DEEP, amount=1000, settle=0)
    figures = Figures(machine, [*with_tcp(scenes), one_stream.by_tcp(), *unreliable.values()])
    heading("A slow link at the sender")
    paragraph(f"""{SLOW_METHOD} Each of the 1,000 keeps one of 16 KiB. The smallest share is the
        slowest QP's goodput over the mean.""")
    queue_table(figures, scenes)
    paragraph("One sender on the idle link with the deep queue, beside a second of one TCP stream.")
    table(["SENDs", "Arrived, %", SUBJECT, "TCP", "× TCP"],
          [[name, 100 * figures.of(scene, "arrived"),
            *beside(figures.of(scene), figures.of_tcp(one_stream))]
           for name, scene in unreliable.items()])


def router(machine: Machine) -> None:
    """a slow link at a router, with a shallow and a deep queue, beside TCP"""
    scenes = both_ways(Scene(ROUTER, path, qps=40) for path in (SHALLOW, DEEP))
    figures = Figures(machine, with_tcp(scenes))
    heading("A slow link at a router")
    paragraph(SLOW_METHOD)
    queue_table(figures, scenes)


def sharing(machine: Machine) -> None:
    """a QP against a TCP stream on one slow link; a small message's latency beside bulk"""
    places = {"Host": Scene(WIRE, DEEP), "Router, shallow": Scene(ROUTER, SHALLOW),
              "Router, deep": Scene(ROUTER, DEEP)}
    # Enough is posted to fill the deep queue, so that only congestion control holds the QP back.
    duels = {name: scene._replace(tcp=1, depth=64) for name, scene in places.items()}
    loads = {name: scene._replace(qps=4, small=1, amount=2000) for name, scene in places.items()}
    scenes = [*duels.values(), *with_tcp(loads.values())]
    figures = Figures(machine, scenes)
    heading("Sharing a slow link")
    paragraph(f"""One QP, with 64 WRITEs of 64 KiB in flight, and one TCP stream start together.
        Their goodput is in percent of the link's {MEGABITS} Mbit/s.""")
    table(["Queue", f"{SUBJECT}, %", "TCP, %", "× TCP"],
          [[name, *beside(800 * figures.of(scene) / MEGABITS,
                          800 * figures.of(scene, "tcp") / MEGABITS)]
           for name, scene in duels.items()])
    paragraph("""Median milliseconds until an 8-byte WRITE completes, on a QP of its own, while four
        other QPs or four TCP streams fill the link.""")
    table(["Queue", "Beside QPs", "Beside TCP", "Ratio"],
          [[name, *beside(figures.of(scene, "latency") / 1000,
                          figures.of(scene.by_tcp(), "latency") / 1000)]
           for name, scene in loads.items()])
    figures.check(scenes)


def delay(machine: Machine) -> None:
    """goodput against delay, beside TCP; draws a plot"""
    delays, round_trips, shortest = (0, 1, 3, 10, 25, 50), 30, 100
    writes = {f"{ms} ms": Scene(WIRE, f"delay:{ms}", amount=max(2 * ms * round_trips, shortest),
                                settle=0, size=512 << 10, depth=16, timeout=18) for ms in delays}
    figures = Figures(machine, with_tcp(both_ways(writes.values())))
    series = {name: [figures.of(scene._replace(kind=kind)) for scene in writes.values()]
              for kind, name in OPERATIONS.items()}
    series["TCP"] = [figures.of_tcp(scene) for scene in writes.values()]
    PLOT.parent.mkdir(parents=True, exist_ok=True)
    PLOT.write_text(plot.by_delay({"one connection": series}, delays))
    heading("Goodput against delay")
    paragraph(f"""MB/s of a new connection over its first {round_trips} round trips, or {shortest}
        ms if that is longer. The QP keeps 16 messages of 512 KiB in flight, with ACK
        timeout 18.""")
    paragraph(f"The plot is in `{PLOT}`.")
    both_table(figures, "Each way", writes)


def tunnel(machine: Machine) -> None:
    """goodput over VXLAN, with trains cut up by skiff and whole, beside TCP"""
    writes = {f"`{setting}`": Scene(VXLAN, f"trains:{setting}", amount=200, settle=50, depth=16)
              for setting in ("auto", "on")}
    figures = Figures(machine, with_tcp(both_ways(writes.values())))
    heading("VXLAN")
    paragraph("""MB/s of one connection with 16 messages of 64 KiB in flight, over 200 ms after 50
        to settle. Only the CPU limits it.""")
    both_table(figures, "`trains`", writes)


def nodes(machine: Machine) -> None:
    """goodput and latency between two kernels with GRO on, beside TCP, by the wall clock"""
    link, repeats = Link("nodes", 1500), 3
    streams = {"WRITE, MB/s": "write", "READ, MB/s": "read", "`ib_write_bw`, MB/s": "ib_write_bw",
               "`ib_read_bw`, MB/s": "ib_read_bw"}
    labels = ["tcp", *streams.values(), "tcp_lat", "ib_send_lat"]
    results = run_on_two_nodes(link, labels * repeats)
    median = {label: results.median(SUBJECT, link, label) for label in labels}
    heading("Two kernels, by the wall clock")
    paragraph(f"""Two guests of one CPU with virtio-net NICs and GRO on, medians of {repeats} runs
        that take turns. The first two rows keep 16 messages of 512 KiB in flight, and perftest 64
        of 64 KiB. The latency is half a round trip of 8 bytes, with both ends spinning.""")
    table(["Operation", SUBJECT, "TCP", "× TCP"],
          [*([name, *beside(median[label], median["tcp"])] for name, label in streams.items()),
           ["`ib_send_lat`, µs", median["ib_send_lat"], median["tcp_lat"],
            ratio(median["tcp_lat"], median["ib_send_lat"])]])
