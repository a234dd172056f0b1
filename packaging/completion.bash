# shellcheck shell=bash
# Completion for bpftrace-gpu. Its commands and options are read from --help.

_bpftrace_gpu() {
	local word=$2 previous=$3 choices='' index

	for ((index = 1; index < COMP_CWORD; index++)); do
		if [[ ${COMP_WORDS[index]} == -- ]]; then
			((index + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
			return
		fi
	done
	case $previous in
	-p | --pid) choices=$(cd /proc && echo [0-9]*) ;;
	--api) choices='runtime driver both' ;;
	--attach) choices='session multi tracefs' ;;
	--counters) choices=$("$1" counters --all | grep -oE '^ *[a-z]+\.[a-z0-9_.]+') ;;
	*)
		if [[ $word == -* ]]; then
			choices=$("$1" --help | grep -oE -- '--[a-z][a-z-]+')
		elif ((COMP_CWORD == 1)); then
			choices=$("$1" --help | sed -nE 's/^ +(sudo )?bpftrace-gpu ([a-z]+).*/\2/p')
		fi
		;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word" | sort -u)
}

complete -o default -F _bpftrace_gpu bpftrace-gpu
