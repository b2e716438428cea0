#!/bin/bash
# Each job of the array computes an equal share of a sweep. They share only the store's folder:
#   sbatch --array=1-20 deploy/slurm/array.sbatch EXPERIMENT [options of mcengine run]
# Afterwards, `mcengine run EXPERIMENT` gathers their results and fills any gap.
#SBATCH --job-name=mcengine-part
#SBATCH --array=1-10
#SBATCH --time=04:00:00
#SBATCH --cpus-per-task=1
#SBATCH --mem=2G
#SBATCH --requeue
#SBATCH --open-mode=append

stop_after=${STOP_AFTER_SECONDS:-13800}  # ten minutes before --time
number=$(((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN) / ${SLURM_ARRAY_TASK_STEP:-1} + 1))

mcengine run "$@" --part "$number/$SLURM_ARRAY_TASK_COUNT" --workers "${SLURM_CPUS_PER_TASK:-1}" --max-time "$stop_after"
status=$?
if [ "$status" -eq 1 ] && [ "$SECONDS" -ge "$stop_after" ]; then
  scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$status"
