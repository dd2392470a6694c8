#!/usr/bin/env bash
# One run that survives pre-emption and time limits. Flags after the script's name go to main.py:
#
#   sbatch slurm/train.sbatch --preset=kth --data=/data/kth --run=/shared/runs/kth
#
# For several nodes add --nodes=N. One task on each node uses all of that node's GPUs.
#SBATCH --job-name=foreframe
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=USR1@180

# The signal goes to the tasks, not to this script: they finish their step, save, and exit with 75.
srun "${PYTHON:-python}" main.py --require_gpu "$@"
status=$?

# 69 means that a worker was lost. The limit keeps a job that can never start from looping for ever.
if [[ $status == 75 || ($status == 69 && ${SLURM_RESTART_COUNT:-0} -lt 100) ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
