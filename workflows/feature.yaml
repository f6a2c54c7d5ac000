description: Design a feature, have you approve the design, build it with a swarm, and put it to a panel.

inputs:
  goal: { description: What to build }
  count: { description: How many workers, type: integer, default: 3 }
  check: { description: "A shell command that must pass, such as `npm test`", default: "" }
  can_ask: { description: Whether an agent may stop and ask you a question, type: boolean, default: false }

agents:
  architect: { model: auto, access: read }
  coder: auto
  reviewer: auto

x-check: &check [bash, -e, -o, pipefail, -c, "{{inputs.check}}"]
x-panel: &panel
  candidates:
    - reviewer
    - { model: reviewer, persona: security }
    - { model: reviewer, persona: tests }
  block_on: blocker
  since: "{{phases.design.commit}}"
  prompt: |
    Each part of this change was reviewed by itself. Judge the whole: does it do all of the following, do its parts
    fit together, and is anything missing or done twice?

    {{inputs.goal}}

    A person approved this design for it:

    <design>
    {{phases.design.output}}
    </design>

    {{#if phases.build.caveats}}
    This was noted while it was built. See whether the goal explains it:

    {{#each phases.build.caveats}}
    - {{message}}
    {{/each}}

    {{/if}}
    Is it correct? Follow the unusual inputs and the failure paths, and read the code around the change, including
    its callers. Can it lose data, leak a secret, or let untrusted input act as code? Would a test fail if it broke?
    Does it hold anything that does not belong: unrelated edits, leftovers, generated files?

phases:
  design:
    agent: architect
    can_ask: "{{inputs.can_ask}}"
    prompt: |
      Design this change to the project in your working directory:

      {{inputs.goal}}

      Read the code that it touches, and change nothing. A person will approve your design, and several workers will
      then build it side by side from your words alone. Reply with only the design, in a page at most: what users will
      see, the files and interfaces involved, how it will be tested, what is left out, and each assumption or risk
      that the person should weigh.

  approve:
    needs: design
    ask: |
      {{phases.design.output}}

      Build it like this?
    revise: design

  build:
    needs: approve
    planner:
      agent: architect
      prompt: &brief |
        The goal: {{inputs.goal}}

        Its approved design:

        {{phases.design.output}}{{#if phases.approve.note}}

        The person who approved it added: {{phases.approve.note}}{{/if}}
    workers: [{ agent: coder, count: "{{inputs.count}}", prompt: *brief }]
    can_ask: "{{inputs.can_ask}}"
    queue: { on_red_start: repair }
    check: *check
    review: { candidates: [reviewer], block_on: blocker }

  none:
    needs: build
    if: phases.build.output.merged == 0
    run: echo "no task was planned, so nothing was built" >&2; exit 1

  panel:
    needs: none
    # `mend` answers a rejection. A panel that gives no verdict fails the run, and a resume asks it again.
    allow_failure: rejected
    review: *panel

  mend:
    needs: panel
    description: Make the changes that the review asked for
    if: phases.panel.status != 'succeeded'
    agent: coder
    can_ask: "{{inputs.can_ask}}"
    prompt: |
      This was built in your working directory: {{inputs.goal}}

      A person approved this design for it:

      <design>
      {{phases.design.output}}
      </design>

      A panel of reviewers has asked for changes:

      <review>
      {{#each phases.panel.review.seats}}
      {{#if (and summary (eq verdict "request_changes"))}}
      {{summary}}

      {{/if}}
      {{/each}}
      {{#each phases.panel.review.findings}}
      - {{#if severity}}[{{severity}}] {{/if}}{{#if this.file}}{{this.file}}{{#if line}}:{{line}}{{/if}}: {{/if}}{{message}}
      {{/each}}
      </review>

      Check each point against the code, and fix its cause. If a point is mistaken, leave the code alone and say why.
      Findings marked minor are optional. {{#unless inputs.can_ask}}Nobody is there to answer questions. {{/unless}}End with what you changed for each point.
    check: *check
    review: *panel

land:
  history: tidy
  # The phases have checked their own result, so only a merge with newer commits is checked again.
  check: [bash, -e, -o, pipefail, -c, "{{#if moved}}{{inputs.check}}{{/if}}"]
