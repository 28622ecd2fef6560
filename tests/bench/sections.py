# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The sections of the report. Each plans its steps, runs them and prints what they found."""
from collections.abc import Callable, Sequence

import plot
import scenes
from machine import BUILD, SUBJECT, Link, Machine, Step, output_of
from report import Cell, heading, paragraph, size, table

DIRECT, WIRE, JUMBO = Link("direct", 9000), Link("wire", 1500), Link("wire", 9000)
CARRIERS = (DIRECT, WIRE)
REPEATS = 3  # of wall-clock measurements; counted instructions hardly vary
PLOT = BUILD / "bench/cost-by-size.svg"

OPERATIONS = {
    "send:8": "8 B SEND",
    "send-inline:8": "8 B SEND, inline",
    "send-wr:8": "8 B SEND, `ibv_wr_*`",
    "write:8": "8 B WRITE stream",
    "write-inline:8": "8 B WRITE stream, inline",
    "write-wr:8": "8 B WRITE stream, `ibv_wr_*`",
    "write:65536": "64 KiB WRITE",
    "read:65536": "64 KiB READ",
}
# The name, and what turns the measurement into the unit that the name gives.
PERFTESTS = {
    "ib_send_lat:8": ("8 B SEND latency, µs", 1),
    "ib_read_lat:8": ("8 B READ latency, µs", 1),
    "ib_write_bw:8": ("8 B WRITE, thousand messages/s", 1000),
    "ib_write_bw:65536": ("64 KiB WRITE, MB/s", 65536),
    "ib_read_bw:65536": ("64 KiB READ, MB/s", 65536),
}
EPOCHS = {
    "lock-cycle": "Lock, 32-bit fetch-add, unlock",
    "put-fence": "8 B put and fence",
}


def drivers(machine: Machine) -> list[str]:
    return [SUBJECT, *machine.rivals]


def comparison_header(machine: Machine, *leading: str) -> list[str]:
    return [*leading, *drivers(machine), *(f"× {rival}" for rival in machine.rivals)]


def compared(ours: float, theirs: Sequence[float | None], less_is_better: bool) -> list[Cell]:
    ratios = [other and (other / ours if less_is_better else ours / other) for other in theirs]
    return [ours, *theirs, *ratios]


def supports(driver: str, label: str) -> bool:
    return driver != "siw" or "-wr:" not in label


def cost(machine: Machine) -> None:
    """cost per operation, beside rxe and siw"""
    links = (DIRECT, WIRE, JUMBO)
    results = machine.run([
        Step(driver, link, [label for label in OPERATIONS if supports(driver, label)])
        for link in links for driver in drivers(machine)], cost=True)
    heading(f"{machine.cost_unit.capitalize()} per operation")
    paragraph("""One thread drives both ends of an RC connection and checks the data; the kernel's
        work is included. "direct" is one device; "wire" is two, across a veth pair with that MTU.
        A SEND goes alone, with its receive and both completions. WRITEs and READs are posted one by
        one in batches of 32 (8 at 64 KiB), the last one signalled. A column "× rxe" says how many
        times better than rxe the figure is.""")
    table(comparison_header(machine, "Link", "Operation"), [
        [str(link), name, *compared(
            results.median(SUBJECT, link, label),
            [results.median(rival, link, label) if supports(rival, label) else None
             for rival in machine.rivals], less_is_better=True)]
        for link in links for label, name in OPERATIONS.items()])


def tcp(machine: Machine) -> None:
    """cost per operation, beside TCP between the same addresses"""
    small = {"8 B ping-pong": ("pingpong:8", "tcp-pingpong:8"),
             "8 B ping-pong, 1 in 16 signalled": ("pingpong-quiet:8", "tcp-pingpong:8"),
             "8 B WRITE stream": ("write:8", "tcp:8")}
    write = {"64 KiB WRITE": ("write:65536", "tcp:65536")}
    read = {"64 KiB READ": ("read:65536", "tcp:65536")}
    plans = {WIRE: ("", small | write | read), JUMBO: ("", write),
             Link("checksum", 1500): ("`integrity checksum`", write),
             Link("checksum", 9000): ("`integrity checksum`", write),
             Link("gso", 1500): ("No segmentation offload", write),
             Link("roce", 1500): ("`native off`", small | write)}
    results = machine.run([
        Step(SUBJECT, link, list(dict.fromkeys(label for pair in pairs.values() for label in pair)))
        for link, (_, pairs) in plans.items()], cost=True)
    heading(f"{machine.cost_unit.capitalize()} beside TCP")
    paragraph("""A ping-pong's figure is for half a round trip. In a stream TCP sends and receives
        each message by itself. Without segmentation offload, GRO is on.""")
    table(["MTU", "With", "Operation", SUBJECT, "TCP", "× TCP"],
          [[str(link.mtu), condition, name, *compared(
              results.median(SUBJECT, link, ours), [results.median(SUBJECT, link, theirs)], True)]
           for link, (condition, pairs) in plans.items() for name, (ours, theirs) in pairs.items()])


def sizes(machine: Machine) -> None:
    """cost against message size, beside rxe, siw, TCP and a bare copy; draws a plot"""
    counts = [8, *(4 ** power for power in range(3, 11))]
    sources = {driver: (driver, "write") for driver in drivers(machine)}
    sources |= {"TCP": (SUBJECT, "tcp"), "copy": (SUBJECT, "copy")}
    results = machine.run([
        Step(driver, link, [f"{kind}:{count}" for owner, kind in sources.values()
                            if owner == driver for count in counts])
        for link in CARRIERS for driver in drivers(machine)], cost=True)
    panels = {str(link): {name: [results.median(driver, link, f"{kind}:{count}")
                                 for count in counts] for name, (driver, kind) in sources.items()}
              for link in CARRIERS}
    PLOT.parent.mkdir(parents=True, exist_ok=True)
    PLOT.write_text(plot.by_size(panels, counts, machine.cost_unit))
    heading(f"{machine.cost_unit.capitalize()} against message size")
    paragraph(f"""Streams of WRITEs, beside a TCP send and receive between the same addresses and a
        word-by-word copy. The plot is in `{PLOT}`.""")
    table(["Link", "Size", *sources],
          [[link, size(count), *(values[index] for values in series.values())]
           for link, series in panels.items() for index, count in enumerate(counts)])


def perftest(machine: Machine) -> None:
    """perftest's latency, message rate and bandwidth, beside rxe and siw"""
    results = machine.run([Step(driver, link, list(PERFTESTS), tool="perftest")
                           for _ in range(REPEATS) for link in CARRIERS
                           for driver in drivers(machine)], cost=False)
    rows: list[list[Cell]] = []
    for link in CARRIERS:
        for label, (name, factor) in PERFTESTS.items():
            ours, *theirs = (results.median(driver, link, label) * factor
                             for driver in drivers(machine))
            rows.append([str(link), name, *compared(ours, theirs, "_lat" in label)])
    heading("perftest, by the wall clock")
    paragraph(f"""Medians of {REPEATS} runs, with the drivers taking turns. In `ib_send_lat` both
        processes spin, so on two CPUs a driver's worker may wait a scheduler tick for each message:
        milliseconds there measure scheduling. In `ib_read_lat` only one spins.""")
    table(comparison_header(machine, "Link", "Test"), rows)


def memory(machine: Machine) -> None:
    """kernel memory per RC QP"""
    depth = 128
    roce = [driver for driver in drivers(machine) if driver != "siw"]
    results = machine.run([Step(driver, DIRECT, [f"memory:{depth}"]) for driver in roce], cost=True)

    def column(driver: str) -> list[float]:
        shallow, slab, mapped, deep = (
            results.median(driver, DIRECT, f"memory:{depth}/{detail}")
            for detail in ("shallow-kernel", "shallow-slab", "shallow-mapped", "deep-kernel"))
        return [shallow - mapped, slab, mapped, (deep - shallow) / (depth - 1), deep]

    heading("Kernel memory per RC QP")
    paragraph("""Bytes, from the fall in free memory over 2,000 QPs that were connected and used
        once. That includes what the RDMA core and the mappings' bookkeeping take.""")
    names = ["Fixed: all but the mapped rings, at depth 1", "Slab memory at depth 1",
             "Mapped rings at depth 1, in whole pages", "Each further send and receive entry",
             f"In all, at depth {depth}"]
    table(["Part", *roce], [[name, *(round(value) for value in values)]
                            for name, *values in zip(names, *map(column, roce))])


def scale(machine: Machine) -> None:
    """cost with 10,000 QPs and MRs against one pair"""
    labels = ["scale:1", "scale:5000"]
    results = machine.run([Step(SUBJECT, link, labels) for link in CARRIERS], cost=True)
    rows: list[list[Cell]] = []
    for link in CARRIERS:
        one, many = (results.median(SUBJECT, link, label) for label in labels)
        rows.append([str(link), one, many, many / one])
    heading("Many QPs and MRs")
    paragraph(f"""{machine.cost_unit.capitalize()} for one signalled 8-byte WRITE, with the
        connected pairs and their MRs used in turn. A count of instructions sees no cache
        misses; a run on a real host does.""")
    table(["Link", "One pair", "10,000 QPs and MRs", "Ratio"], rows)


def parallel(machine: Machine) -> None:
    """two QP pairs on two CPUs against one"""
    counts, kinds = (8, 65536), ("one-pair", "two-pairs")
    labels = [f"{kind}:{count}" for count in counts for kind in kinds] * REPEATS
    results = machine.run([Step(SUBJECT, link, labels) for link in CARRIERS], cost=False)
    rows: list[list[Cell]] = []
    for link in CARRIERS:
        for count in counts:
            one, two = (results.median(SUBJECT, link, f"{kind}:{count}") for kind in kinds)
            rows.append([str(link), size(count), one, two, two / one])
    heading("Two CPUs")
    paragraph(f"""WRITEs a second by the wall clock, medians of {REPEATS}. The pairs share their
        devices, and each has its own CQs, thread and CPU.""")
    table(["Link", "Size", "One pair", "Two pairs", "Ratio"], rows)


def loss(machine: Machine) -> None:
    """goodput under loss and reordering, beside rxe and siw"""
    wires = {f"loss:{percent}": f"{percent}% loss" for percent in (0, 0.1, 1, 5)}
    wires["reorder:1"] = "1% reordered, 1% duplicated"
    results = machine.run([Step(driver, WIRE, list(wires), tool="goodput")
                           for driver in drivers(machine)], cost=True)
    heading("Goodput on a bad wire")
    paragraph("""MB/s of 64 KiB WRITEs, 16 in flight, with ACK timeout 14. Each way, trains are cut
        into packets and netem delays those by 100 µs and mistreats them. In a guest a second is
        10⁹ instructions. netem is not seeded, so the figures vary between runs.""")
    rows: list[list[Cell]] = []
    for label, name in wires.items():
        ours, *theirs = (results.median(driver, WIRE, label) for driver in drivers(machine))
        rows.append([name, *compared(ours, theirs, less_is_better=False)])
    table(comparison_header(machine, "Wire"), rows)


def kicks(machine: Machine) -> None:
    """system calls per operation, with and without an engine thread"""
    labels, engines = ["send:8", "write:8", "write:65536"], ("none", "1")
    results = machine.run([Step(SUBJECT, link, labels * REPEATS, engine=engine)
                           for link in CARRIERS for engine in engines], cost=False)
    heading("Kicks per operation")
    paragraph(f"""System calls that the provider makes, from the devices' `kicks` counters, medians
        of {REPEATS}. The engine thread has CPU 1 (`skiffctl set DEV cpus 1`), and the application
        CPU 0.""")
    table(["Link", "Operation", "No engine", "Engine thread"],
          [[str(link), OPERATIONS[label],
            *(results.median(SUBJECT, link, f"{label}/kicks", engine) for engine in engines)]
           for link in CARRIERS for label in labels])


def toolkit(machine: Machine) -> None:
    """epochs beside Open MPI over UCX on rxe; counted WRITEs; matching among many tags"""
    pairs = {"8 B WRITE stream: plain; counted at both ends": ("write:8", "write-counted:8"),
             "Tagged 8 B SEND: one tag waits; 10,000 wait": ("tags:1", "tags:10000")}
    has_mpi = "rxe" in machine.rivals
    steps = [Step(SUBJECT, link, [label for pair in pairs.values() for label in pair])
             for link in CARRIERS]
    steps += [Step(SUBJECT, link, ["rma"], tool="epochs") for link in CARRIERS]
    steps += [Step("rxe", link, ["mpi"], tool="epochs") for link in CARRIERS if has_mpi]
    results = machine.run(steps, cost=True)

    def beside_mpi(link: Link, label: str) -> list[Cell]:
        ours = results.median(SUBJECT, link, label)
        if not has_mpi:
            return [ours, None, None, None]
        whole, idle = (results.median("rxe", link, name) for name in (label, f"{label}/idle"))
        return [ours, whole, whole - idle, (whole - idle) / ours]

    heading(f"{machine.cost_unit.capitalize()} for the one-sided toolkit")
    paragraph("""Two ranks, with libskiff-rma on skiff and with Open MPI over UCX on rxe. MPI is
        made to yield after each poll that finds nothing, and "MPI, busy" leaves out those polls
        and yields. The ratio is to that figure; skiff's includes its waiting.""")
    table(["Link", "Operation", SUBJECT, "MPI", "MPI, busy", "× MPI"],
          [[str(link), name, *beside_mpi(link, label)]
           for link in CARRIERS for label, name in EPOCHS.items()])
    rows: list[list[Cell]] = []
    for link in CARRIERS:
        for name, labels in pairs.items():
            first, second = (results.median(SUBJECT, link, label) for label in labels)
            rows.append([str(link), name, first, second, second / first])
    table(["Link", "Operations", "First", "Second", "Ratio"], rows)


def fabric(machine: Machine) -> None:
    """the libfabric provider, beside verbs;ofi_rxm on the same device and beside tcp"""
    operations = {"tag:8": "8 B tagged", "tag:65536": "64 KiB tagged", "fetch-add:8": "Fetch-add"}
    providers = {DIRECT: ("skiff", "rxm"), WIRE: ("skiff", "rxm", "tcp")}
    peers = ["skiff/peers:1", "skiff/peers:1000"]
    results = machine.run([
        *(Step(SUBJECT, link, [f"{name}/{label}" for name in names for label in operations],
               "fabric") for link, names in providers.items()),
        Step(SUBJECT, DIRECT, peers, "fabric")], cost=True)
    heading(f"{machine.cost_unit.capitalize()} through libfabric")
    paragraph("""One thread drives both endpoints. A message includes its directed receive and both
        completions.""")
    table(["Link", "Operation", "skiff", "rxm", "tcp", "× rxm", "× tcp"],
          [[str(link), operation, *compared(
              results.median(SUBJECT, link, f"skiff/{label}"),
              [results.median(SUBJECT, link, f"{name}/{label}") if name in names else None
               for name in ("rxm", "tcp")], less_is_better=True)]
           for link, names in providers.items() for label, operation in operations.items()])
    one, many = (results.median(SUBJECT, DIRECT, label) for label in peers)
    table(["8 B tagged, one peer", "1,000 peers", "Ratio", "Bytes for each peer"],
          [[one, many, many / one, results.median(SUBJECT, DIRECT, f"{peers[1]}/memory")]])


def paging(machine: Machine) -> None:
    """WRITEs between resident on-demand memory, beside pinned memory"""
    sizes = {"8 B": 8, "64 KiB": 65536}
    labels = [f"{name}:{size}" for size in sizes.values() for name in ("write", "write-paged")]
    results = machine.run([Step(SUBJECT, link, labels) for link in CARRIERS], cost=True)
    rows: list[list[Cell]] = []
    for link in CARRIERS:
        for name, length in sizes.items():
            pinned = results.median(SUBJECT, link, f"write:{length}")
            paged = results.median(SUBJECT, link, f"write-paged:{length}")
            rows.append([str(link), name, pinned, paged, paged / pinned])
    heading(f"{machine.cost_unit.capitalize()} for a WRITE with on-demand paging at both ends")
    table(["Link", "Size", "Pinned", "On demand", "Ratio"], rows)


def crc(machine: Machine) -> None:
    """the ICRC routines beside ISA-L and libdeflate, natively"""
    report = output_of(str(BUILD / "tests/crc-bench"))
    heading("ICRC routines, run natively")
    print(report, end="\n\n", flush=True)


Section = Callable[[Machine], None]
ALL: list[Section] = [cost, tcp, sizes, perftest, memory, scale, parallel, loss, scenes.queues,
                      scenes.router, scenes.sharing, scenes.delay, scenes.tunnel, scenes.nodes,
                      kicks, toolkit, fabric, paging, crc]
# The first needs a machine with nothing else on it, and with one CPU. The others would add named
# namespaces to the host, or need a second kernel.
GUEST_ONLY: list[Section] = [memory, scenes.router, scenes.sharing, scenes.tunnel, scenes.nodes]
