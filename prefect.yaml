# The deployments of `reelcap serve`, on a work pool whose workers have Reelcap installed:
#   prefect work-pool create reelcap --type process && prefect deploy --all && prefect worker start --pool reelcap
name: reelcap
prefect-version: 3.9.8

# Runs import the installed package. A file in the working directory could hide a library.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

deployments:
  - name: reelcap
    entrypoint: reelcap.flows.main:end_to_end
    work_pool: &pool
      name: reelcap
  - name: reelcap
    entrypoint: reelcap.flows.main:extract
    parameters:
      settle_seconds: 60
    work_pool: *pool
  - name: reelcap
    entrypoint: reelcap.flows.main:train
    work_pool: *pool
  - name: reelcap
    entrypoint: reelcap.flows.main:evaluate
    work_pool: *pool
  - name: reelcap
    entrypoint: reelcap.flows.caption:caption
    work_pool: *pool
  - name: reelcap
    entrypoint: reelcap.flows.sweep:sweep
    work_pool: *pool
