#!/bin/bash
# Trains a job for as many allocations as it takes. Set the nodes and the time, then:
#
#     sbatch examples/slurm/requeue.sh job.yaml [KEY=VALUE...]
#
# Five minutes before the limit, Slurm sends SIGUSR1 to the ranks. They stop with a checkpoint and status 75, and this
# script goes back into the queue. Allow enough time there for a step, an evaluation and a checkpoint.

#SBATCH --job-name=swingle
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# scancel and preemption send SIGTERM. The ranks save, and Slurm decides whether the job comes back.
cancelled=false
trap 'cancelled=true' TERM

# Only the first allocation may start afresh, whatever the job says.
if ((${SLURM_RESTART_COUNT:-0} > 0)); then
    set -- "$@" output.resume=auto
fi

swingle launch --restarts 2 "$@"
status=$?

if ((status == 75)) && ! $cancelled; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
