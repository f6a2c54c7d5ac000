description: Have a planner split a goal into tasks, and workers do them side by side.

inputs:
  goal: { description: What to build }
  spec: { description: "More about it; spec=@FILE reads a file", default: "" }
  tasks: { description: "A folder of task files to do as well, such as `tasks`", default: "" }
  count: { description: How many workers, type: integer, default: 4 }
  check: { description: "A shell command that must pass, such as `npm test`", default: "" }
  can_ask: { description: Whether an agent may stop and ask you a question, type: boolean, default: false }

agents:
  planner: auto
  coder: auto
  reviewer: auto

phases:
  build:
    planner:
      agent: planner
      prompt: |
        The goal: {{inputs.goal}}

        {{inputs.spec}}
    workers:
      - agent: coder
        count: "{{inputs.count}}"
        prompt: |
          Your task is a part of this goal: {{inputs.goal}}

          {{inputs.spec}}
    can_ask: "{{inputs.can_ask}}"
    queue: { dir: "{{inputs.tasks}}", on_red_start: repair }
    check: [bash, -e, -o, pipefail, -c, "{{inputs.check}}"]
    review: { candidates: [reviewer], block_on: blocker }

  none:
    needs: build
    if: phases.build.output.merged == 0
    run: echo "no task was planned, so nothing was built" >&2; exit 1

land:
  history: tidy
  # The phases have checked their own result, so only a merge with newer commits is checked again.
  check: [bash, -e, -o, pipefail, -c, "{{#if moved}}{{inputs.check}}{{/if}}"]

outputs:
  merged: phases.build.output.merged
