#!/usr/bin/env bash
# Trains a job on Slurm's nodes, through as many time limits and preemptions as it takes:
#
#   sbatch --nodes=4 --gpus-per-node=8 --time=12:00:00 train.sh job.toml --out runs/a
#
# The arguments are those of `troupe train`. All nodes must see the program, the data and the run folder.

#SBATCH --job-name=troupe
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append

# The job goes on without a node that fails. Without its coordinator it does not, and the others soon give up.
srun --no-kill --kill-on-bad-exit=0 --wait=0 troupe train --set cluster.patience=2min "$@"
status=$?

# 75: it has saved and stopped. So does `troupe stop`; end it for good with scancel.
# 137, 138: a task was killed, or warned while it started or ended. That may recur, so there is a limit.
if ((status == 75 || ((status == 137 || status == 138) && ${SLURM_RESTART_COUNT:-0} < 20))); then
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
