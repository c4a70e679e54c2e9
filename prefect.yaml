# The deployments of `reelcap serve`, on a work pool whose workers have Reelcap installed:
#   prefect work-pool create reelcap --type process && prefect deploy --all && prefect worker start --pool reelcap
name: reelcap
prefect-version: 3.9.8

# Runs import the installed package. A working directory with a models.py of its own would hide ours.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

deployments:
  - name: reelcap
    entrypoint: flows.main:end_to_end
    work_pool: &pool
      name: reelcap
  - name: reelcap
    entrypoint: flows.main:extract
    parameters:
      settle_seconds: 60
    work_pool: *pool
  - name: reelcap
    entrypoint: flows.main:train
    work_pool: *pool
  - name: reelcap
    entrypoint: flows.main:evaluate
    work_pool: *pool
  - name: reelcap
    entrypoint: flows.caption:caption
    work_pool: *pool
  - name: reelcap
    entrypoint: flows.sweep:sweep
    work_pool: *pool
