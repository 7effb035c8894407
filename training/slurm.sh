#!/usr/bin/env bash
# sbatch training/slurm.sh DATASET -o RUN --minutes 600
# It takes phnet-train's arguments. DATASET and RUN must be on a file system that all nodes share.
# A job that is pre-empted, or reaches its time, saves a checkpoint; queued again, it goes on.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=12:00:00
#SBATCH --requeue
set -euo pipefail

export MASTER_ADDR MASTER_PORT=$((20000 + SLURM_JOB_ID % 40000))
MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)

srun bash -c 'exec torchrun --nnodes "$SLURM_NNODES" --node-rank "$SLURM_NODEID" \
    --nproc-per-node "$SLURM_GPUS_ON_NODE" --master-addr "$MASTER_ADDR" --master-port "$MASTER_PORT" \
    --no-python phnet-train "$@"' torchrun "$@"
