description: Do one task, and have it reviewed.

inputs:
  goal: { description: What to do }
  check: { description: "A shell command that must pass, such as `npm test`", default: "" }
  can_ask: { description: Whether an agent may stop and ask you a question, type: boolean, default: false }

agents:
  coder: auto
  reviewer: auto

phases:
  task:
    agent: coder
    can_ask: "{{inputs.can_ask}}"
    prompt: |
      {{inputs.goal}}

      Do all of this in the project in your working directory, and nothing else. Read the code that you will change
      first, follow its conventions, and test what you add. {{#unless inputs.can_ask}}Nobody is there to answer questions. {{/unless}}Leave your changes
      in the working directory, and end with a short account of what you did.
    check: [bash, -e, -o, pipefail, -c, "{{inputs.check}}"]
    review: { candidates: [reviewer], block_on: blocker }

land:
  history: tidy
  # The phases have checked their own result, so only a merge with newer commits is checked again.
  check: [bash, -e, -o, pipefail, -c, "{{#if moved}}{{inputs.check}}{{/if}}"]

outputs:
  summary: phases.task.output
