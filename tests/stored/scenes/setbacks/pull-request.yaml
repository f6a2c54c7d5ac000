name: pull-request
phases:
  propose:
    prompt: Propose it.
land: pr
