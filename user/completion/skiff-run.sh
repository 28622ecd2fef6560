# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# Completion of skiff-run, for bash-completion.

_skiff_run_kernels() {
	local folder

	echo 6.1 6.12 7.3 debug
	for folder in /lib/modules/* "${XDG_CACHE_HOME:-$HOME/.cache}"/skiff/kernels/[0-9]*; do
		[[ -d $folder && ${folder##*/} != *[^A-Za-z0-9.+_-]* ]] && echo "${folder##*/}"
	done
}

_skiff_run() {
	# shellcheck disable=SC2034 # _init_completion sets them all.
	local cur prev words cword split index
	local valued=(--capture --cpus --driver --env --kernel --kernel-argument --memory --module
		--mtu --nic --nodes --plugin --timeout --writable)
	local plain=(--build-in-cache --count-instructions --help --kvm --mpi --no-build --no-device
		--prepare --verbose --version)

	_init_completion -s || return
	# What follows the options is a command, with its own completion. Here "=" is a word.
	for ((index = 1; index <= COMP_CWORD; index++)); do
		if [[ ${COMP_WORDS[index]} == -- ]] && ((index < COMP_CWORD)); then
			_command_offset $((index + 1))
			return
		elif [[ " ${valued[*]} = " == *" ${COMP_WORDS[index]} "* ]]; then
			[[ ${COMP_WORDS[index + 1]:-} == = ]] || index=$((index + 1))
		elif [[ ${COMP_WORDS[index]} == [^-]* ]]; then
			_command_offset "$index"
			return
		fi
	done

	case $prev in
	--kernel) mapfile -t COMPREPLY < <(compgen -W "$(_skiff_run_kernels)" -- "$cur") ;;
	--driver) mapfile -t COMPREPLY < <(compgen -W "skiff rxe" -- "$cur") ;;
	--nic) mapfile -t COMPREPLY < <(compgen -W "virtio-net e1000e vmxnet3" -- "$cur") ;;
	--env) mapfile -t COMPREPLY < <(compgen -e -- "$cur") ;;
	--capture) _filedir pcapng ;;
	--module) _filedir ko ;;
	--plugin) _filedir so ;;
	--writable) _filedir -d ;;
	--cpus | --kernel-argument | --memory | --mtu | --nodes | --timeout) ;;
	*) mapfile -t COMPREPLY < <(compgen -W "-- ${valued[*]} ${plain[*]}" -- "$cur") ;;
	esac
}

complete -F _skiff_run skiff-run
