# Deploy with the recipe's absolute path or URL in SHARDWRIGHT_RECIPE; docs/operations.md has the steps.
name: shardwright

# Workers import the installed package, so there is no code to pull.
pull: []

deployments:
  - name: nightly
    description: Refreshes the dataset every night. Start a run by hand at any time.
    entrypoint: shardwright.flows.refresh.refresh_dataset
    parameters:
      recipe: "{{ $SHARDWRIGHT_RECIPE }}"
    schedules:
      - {cron: "0 3 * * *", timezone: UTC}
    concurrency_limit: 1
    work_pool: {name: shardwright}

  - name: manual
    description: Builds or refreshes the dataset of any recipe, on request.
    entrypoint: shardwright.flows.refresh.refresh_dataset
    parameters:
      recipe: "{{ $SHARDWRIGHT_RECIPE }}"
    work_pool: {name: shardwright}

  - name: gpu
    description: Validates a version. Give it the work pool of your GPU machines.
    entrypoint: shardwright.flows.versions.validate_dataset
    parameters:
      recipe: "{{ $SHARDWRIGHT_RECIPE }}"
      device: auto
    work_pool: {name: shardwright}

  - name: weekly
    description: Expires all but the newest versions, the pinned ones and those in use within the last week.
    entrypoint: shardwright.flows.versions.expire_versions
    parameters:
      recipe: "{{ $SHARDWRIGHT_RECIPE }}"
      keep: 7
      grace: 7d
    schedules:
      - {cron: "0 12 * * 0", timezone: UTC}
    concurrency_limit: 1
    work_pool: {name: shardwright}
