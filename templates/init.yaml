# Run this with: flow run goal="What to change"
# `flow docs language` describes every key. The project's check, setup and guards are in .flow/project.yaml.
description: Make a change, test it, and have it reviewed.

inputs:
  goal: { description: What to change }
  check: { description: A shell command that must pass; the project file gives it, default: "" }

# A model is harness[:model[:effort]], as in claude:opus:high. In a list, the next is tried when one gives no answer.
agents:
  coder: CODER
  reviewer: REVIEWER

# Past this the run stops, and `flow resume` can go on with more.
budget: { usd: 20, time: 4h }

phases:
  change:
    agent: coder
    prompt: "{{inputs.goal}}"
    # A failed check, or the reviewer's findings, go back to the coder for another round.
    check: [bash, -e, -o, pipefail, -c, "{{inputs.check}}"]
    review: { candidates: [reviewer] }
    max_rounds: 3

# The result is put on a new branch. `merge` would merge that, and `pr` open a pull request.
land: branch
