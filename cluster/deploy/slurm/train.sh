#!/usr/bin/env bash
# Trains a job on Slurm's nodes, through as many time limits and preemptions as it takes:
#
#   sbatch --nodes=4 --gpus-per-node=8 --time=12:00:00 train.sh job.toml --out runs/a
#
# The arguments are those of `troupe train`, or of `troupe run` if the first is a Python script. All nodes must see the
# program, the data and the run folder.

#SBATCH --job-name=troupe
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append

# SIGTERM comes from scancel, from a preemption, and from the time limit if the save has outlasted the warning. Only then
# is it for us to requeue the job, and at once, since SIGKILL follows.
# shellcheck disable=SC2329 # The trap calls it.
on_term() {
  trap '' TERM
  if [[ $(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%r) == TimeLimit ]]; then
    scontrol requeue "$SLURM_JOB_ID"
  fi
  wait
  exit 143
}
trap on_term TERM

command=train
[[ $1 != *.py ]] || command=run

# The job goes on without a node that fails. Without its coordinator it does not, and the others soon give up.
# bash runs a trap at once only while it is in `wait`.
srun --no-kill --kill-on-bad-exit=0 --wait=0 troupe "$command" --set cluster.patience=2min "$@" &
wait $!
status=$?

# 75: it has saved and stopped. So does `troupe stop`; end it for good with scancel.
# 137, 138: a task was killed, or warned while it started or ended. That may recur, so there is a limit.
if ((status == 75 || ((status == 137 || status == 138) && ${SLURM_RESTART_COUNT:-0} < 20))); then
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
