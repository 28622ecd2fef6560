# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# Completion of skiffctl, for bash-completion.

# Adds the words that fit. compgen would expand them, and a device's name is another user's text.
_skiffctl_offer() {
	local word

	for word; do
		[[ $word != "$cur"* ]] || COMPREPLY+=("$(printf %q "$word")")
	done
}

_skiffctl_devices() {
	local names

	mapfile -t names < <(skiffctl show 2>/dev/null | grep '^[^ ]')
	_skiffctl_offer "${names[@]}"
}

# _skiffctl_set [DEVICE [KEY VALUE]... [KEY]]
_skiffctl_set() {
	if (($# == 0)); then
		_skiffctl_devices
	elif (($# % 2)); then
		_skiffctl_offer direct group trains native integrity ecn cpus idle
	else
		case ${!#} in
		direct | native | ecn) _skiffctl_offer on off ;;
		integrity) _skiffctl_offer crc checksum ;;
		trains) _skiffctl_offer auto on off software ;;
		group | cpus) _skiffctl_offer none ;;
		esac
	fi
}

# _skiffctl_capture [DEVICE [KEY VALUE]... [KEY]]
_skiffctl_capture() {
	if (($# == 0)); then
		_skiffctl_devices
	elif (($# % 2)); then
		_skiffctl_offer qp file buffer
	elif [[ ${!#} == file ]]; then
		_filedir
	fi
}

_skiffctl_cgroups() {
	local folder

	for folder in "/sys/fs/cgroup/${cur#/sys/fs/cgroup/}"*/; do
		[[ ! -d $folder ]] || _skiffctl_offer "${folder%/}"
	done
}

# _skiffctl_job [ACTION [KEY [LIMIT VALUE]... [LIMIT]]]
_skiffctl_job() {
	local keys

	if (($# == 0)); then
		_skiffctl_offer show add del
	elif [[ $# == 1 && $1 != add ]]; then
		mapfile -t keys < <(skiffctl job show 2>/dev/null | sed -n 's/^job \([0-9]*\).*/\1/p')
		_skiffctl_offer "${keys[@]}"
	elif [[ $1 == add ]] && (($# % 2 == 0)); then
		_skiffctl_offer cgroup isolate contexts objects qps cqs mrs pinned cpus
	elif [[ ${!#} == cgroup ]]; then
		_skiffctl_cgroups
	elif [[ ${!#} == isolate ]]; then
		_skiffctl_offer on off
	fi
}

# _skiffctl_fault [ACTION [DEVICE [FAULT VALUE]... [FAULT]]]
_skiffctl_fault() {
	case $#:${1:-} in
	0:) _skiffctl_offer show set clear ;;
	1:*) _skiffctl_devices ;;
	2:clear) _skiffctl_offer qp ;;
	*[02468]:set) _skiffctl_offer qp lose corrupt delay delay-chance seed fail status rnr port ;;
	*:set)
		case ${!#} in
		rnr) _skiffctl_offer always ;;
		port) _skiffctl_offer down ;;
		status)
			_skiffctl_offer {loc_{len,qp_op,prot,access},rem_{inv_req,access,op}}_err \
				{wr_flush,mw_bind,bad_resp,retry_exc,rnr_retry_exc,fatal,general}_err
			;;
		esac
		;;
	esac
}

# _skiffctl_after [COMMAND [WORD...]]: offers what may follow these words.
_skiffctl_after() {
	case $#:${1:-} in
	0:) _skiffctl_offer show stats set qp failures capture doctor cdi job fault help ;;
	1:show | 1:stats | 1:failures | 1:doctor) _skiffctl_devices ;;
	[123]:qp)
		(($# > 1)) || _skiffctl_devices
		[[ ${!#} == failed ]] || _skiffctl_offer failed
		;;
	*:set | *:job | *:fault | *:capture) "_skiffctl_$1" "${@:2}" ;;
	esac
}

_skiffctl() {
	# shellcheck disable=SC2034 # _init_completion sets them all.
	local cur prev words cword word given=()

	_init_completion -n : || return
	for word in "${words[@]:1:cword-1}"; do
		[[ $word == -* ]] || given+=("${word,,}")
	done
	if [[ $prev == --program ]]; then
		_filedir
	elif [[ $cur == -* ]]; then
		_skiffctl_offer --json --help --version
		[[ ${given[0]:-stats} != stats ]] || _skiffctl_offer --watch
		[[ ${given[0]:-doctor} != doctor ]] || _skiffctl_offer --program
	else
		_skiffctl_after "${given[@]}"
	fi
}

complete -F _skiffctl skiffctl
