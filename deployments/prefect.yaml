# Deploy with the recipe's absolute path or URL in SHARDWRIGHT_RECIPE; docs/deploying.md has the steps.
name: shardwright

# The first recipe on a server gets the plain names, and each further one its own, such as photos-nightly.
build:
  - shardwright.tasks.deploying.choose_prefix: {id: dataset}

# Workers import the installed package, so there is no code to pull.
pull: []

deployments:
  - name: "{{ dataset.prefix }}nightly"
    description: Refreshes the dataset every night. Start a run by hand at any time.
    entrypoint: shardwright.flows.refresh.refresh_dataset
    parameters:
      recipe: "{{ $SHARDWRIGHT_RECIPE }}"
    schedules:
      - {cron: "0 3 * * *", timezone: UTC}
    concurrency_limit: null  # Prefect ends a limited run when the server restarts; this one waits its turn by itself
    work_pool: {name: shardwright}

  - name: "{{ dataset.prefix }}manual"
    description: Builds or refreshes the dataset of any recipe, on request.
    entrypoint: shardwright.flows.refresh.refresh_dataset
    parameters:
      recipe: "{{ $SHARDWRIGHT_RECIPE }}"
    work_pool: {name: shardwright}

  - name: "{{ dataset.prefix }}gpu"
    description: Validates a version on CUDA. Give it the work pool of your GPU machines.
    entrypoint: shardwright.flows.versions.validate_dataset
    parameters:
      recipe: "{{ $SHARDWRIGHT_RECIPE }}"
      device: cuda
    work_pool: {name: shardwright}

  - name: "{{ dataset.prefix }}weekly"
    description: Expires all but the newest versions, the pinned ones and those in use within the last week.
    entrypoint: shardwright.flows.versions.expire_versions
    parameters:
      recipe: "{{ $SHARDWRIGHT_RECIPE }}"
      keep: 7
      grace: 7d
    schedules:
      - {cron: "0 12 * * 0", timezone: UTC}
    concurrency_limit: null
    work_pool: {name: shardwright}
