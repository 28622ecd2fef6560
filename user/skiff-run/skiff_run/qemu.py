# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""QEMU's command line."""

from pathlib import Path

from . import ethernet
from .options import NICS, Node, Options

PROGRAM = "qemu-system-x86_64"
PORTS = ("stdin", "stdout", "stderr", "capture", "cue")
SYSRQ = b"\x01b"  # sent to the console, this makes QEMU send a break, and the next key is a SysRq


def machine(options: Options) -> list[str]:
    if options.kvm:
        return ["-accel", "kvm", "-cpu", "host"]
    # Emulated, "rep movsb" is ten times slower than the copy that these flags would replace. A
    # fifth level of page tables slows every miss in the emulated TLB.
    arguments = ["-accel", "tcg", "-cpu", "max,-erms,-fsrm,-la57"]
    if options.count_instructions:
        arguments += ["-icount", "shift=0,sleep=off"]
    for plugin in options.plugins:
        arguments += ["-plugin", plugin]
    return arguments


def kernel_arguments(options: Options) -> str:
    words = ["console=ttyS0", f"loglevel={7 if options.verbose else 5}", "printk.time=1",
             "oops=panic", "panic=-1", "sysrq_always_enabled"]
    if not options.kvm:
        # A busy host makes the emulated clock and timer look broken.
        words += ["tsc=reliable", "no_timer_check", "mitigations=off"]
        # While it boots the kernel patches code that idle CPUs run. QEMU 7.2 can leave another CPU
        # with a half-patched translation, which oopses on an int3. So those start afterwards.
        words += ["maxcpus=1"]
        # Emulated, testing the ciphers takes half a second.
        words += ["cryptomgr.notests"]
        # So do patching the kernel for one CPU and back, and timing the others' delay loops.
        if options.cpus > 1:
            words += ["noreplace-smp", "lpj=10000000"]
    return " ".join(words + options.kernel_arguments)


def share(tag: str, folder: Path, access: str) -> list[str]:
    path = str(folder).replace(",", ",,")
    return ["-fsdev", f"local,id={tag},path={path},security_model=none,multidevs=remap{access}",
            "-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"]


def nic(node: Node, cable: int) -> list[str]:
    """cable is a descriptor that QEMU inherits."""
    address = ethernet.address(node.number).hex(":")
    return ["-netdev", f"socket,id=cable,fd={cable}",
            "-device", f"{NICS[node.nic].device},netdev=cable,mac={address},romfile="]


def command(options: Options, image: Path, initramfs: int, sockets: dict[str, int]) -> list[str]:
    """initramfs and sockets are descriptors that QEMU inherits; sockets has PORTS and console."""
    # On the default machine type, ACPI is too slow under KASAN for the debug kernel to boot.
    arguments = [PROGRAM, "-machine", "q35,sata=off,smbus=off,smm=off", *machine(options),
                 "-smp", str(options.cpus), "-m", f"{options.memory}M",
                 "-nodefaults", "-no-user-config", "-no-reboot", "-nic", "none", "-display", "none",
                 "-kernel", str(image), "-initrd", f"/proc/self/fd/{initramfs}",
                 "-append", kernel_arguments(options),
                 "-serial", "chardev:console", "-device", "virtio-serial-pci"]
    for name, descriptor in sockets.items():
        escapes = "on" if name == "console" else "off"
        arguments += ["-chardev", f"socket,id={name},fd={descriptor},mux={escapes}"]
    for name in PORTS:
        arguments += ["-device", f"virtserialport,chardev={name},name={name}"]
    arguments += share("root", Path("/"), ",readonly=on")
    for index, folder in enumerate(sorted(options.writable)):
        arguments += share(f"writable{index}", folder, "")
    return arguments
