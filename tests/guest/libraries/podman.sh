# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# Runs Podman in a guest that has no systemd and no network. It changes the guest for good.

IMAGE=localhost/debian-13
ROOTLESS=(setpriv --reuid 65534 --regid 65534 --clear-groups env -C / HOME=/run/nobody
	XDG_RUNTIME_DIR=/run/nobody/run)

# set_up_podman: overlays cannot be stacked on the guest's root, so the images go under /run.
set_up_podman() {
	must mkdir -p /etc/containers /etc/cdi /run/nobody/run
	must chown -R 65534:65534 /run/nobody
	must tee /etc/subuid /etc/subgid <<<nobody:100000:65536 >/dev/null
	must cat >/etc/containers/containers.conf <<-END
		[engine]
		cgroup_manager = "cgroupfs"
		events_logger = "none"
		[network]
		network_backend = "cni"
	END
	must cat >/etc/containers/storage.conf <<-END
		[storage]
		driver = "overlay"
		runroot = "/run/containers/run"
		graphroot = "/run/containers/storage"
	END
}

# import_image ARCHIVE [WRAPPER...]
import_image() {
	"${@:2}" podman import --quiet - "$IMAGE" <"$1"
}

# contained DEVICE COMMAND...: as root. An empty DEVICE gives the container none.
contained() {
	podman run --rm --network host ${1:+--device "skiff/rdma=$1"} "$IMAGE" "${@:2}"
}

contained_rootless() {
	"${ROOTLESS[@]}" podman run --rm --network host --device "skiff/rdma=$1" "$IMAGE" "${@:2}"
}
