#!/bin/bash
# Runs the driver as a job, which puts itself back into the queue until the sweep is finished:
#   sbatch deploy/slurm/sweep.sbatch EXPERIMENT [options of mcengine run]
#SBATCH --job-name=mcengine-driver
#SBATCH --time=04:00:00
#SBATCH --cpus-per-task=1
#SBATCH --mem=2G
#SBATCH --requeue
#SBATCH --open-mode=append

stop_after=${STOP_AFTER_SECONDS:-13800}  # ten minutes before --time

mcengine run "$@" --max-time "$stop_after"
status=$?
if [ "$status" -eq 1 ] && [ "$SECONDS" -ge "$stop_after" ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
