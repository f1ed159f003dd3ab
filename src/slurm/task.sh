#!/bin/sh
# One task of an edgetwin job array. Everything arrives as an argument, never as shell text: the
# folder of the logs, the current folder, variables as NAME=VALUE, "--", and then the command.
exec >>"$1/${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID.log" 2>&1
cd "$2" || exit
shift 2
while [ "$1" != -- ]; do
    export "${1?}"
    shift
done
shift
exec "$@"
