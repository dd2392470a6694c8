#!/usr/bin/env bash
# Four kernels by three seeds as a job array. Each task has a run folder inside --run=DIR, and is requeued by itself.
#
#   sbatch slurm/sweep.sbatch --preset=kth --data=/data/kth
#SBATCH --job-name=foreframe-sweep
#SBATCH --array=0-11
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=USR1@180

folder=trained/sweep
for flag in "$@"; do
  [[ $flag == --run=* ]] && folder=${flag#--run=}
done
kernels=(none 1d 2d 3d)
kernel=${kernels[SLURM_ARRAY_TASK_ID % 4]}
seed=$((SLURM_ARRAY_TASK_ID / 4 + 1))
exec bash slurm/train.sbatch "$@" --kernel="$kernel" --seed="$seed" --run="$folder/$kernel-$seed"
