description: Make several attempts at one task, and keep the one that a judge prefers.

inputs:
  goal: { description: What to do }
  count: { description: How many attempts, type: integer, default: 3 }
  check: { description: "A shell command that must pass, such as `npm test`", default: "" }

agents:
  coder: auto
  judge: { model: auto, access: read }
  reviewer: auto

x-check: &check [bash, -e, -o, pipefail, -c, "{{inputs.check}}"]
x-review: &review
  candidates: [reviewer]
  block_on: blocker
  since: "{{phases.base.commit}}"
  prompt: |
    Does it do this task, all of it and correctly? {{inputs.goal}}

    {{#each phases.attempts.items}}
    {{#if (and (eq status "succeeded") (or (eq phases.judge.status "skipped") (eq @index phases.judge.output.best)))}}
    {{#each caveats}}
    This was noted of the work, and the task must explain it: {{message}}

    {{/each}}
    {{/if}}
    {{/each}}
    Is it correct? Follow the unusual inputs and the failure paths, and read the code around the change, including
    its callers. Can it lose data, leak a secret, or let untrusted input act as code? Would a test fail if it broke?
    Does it hold anything that does not belong: unrelated edits, leftovers, generated files?

phases:
  attempts:
    for_each: lists.range(inputs.count)
    max_parallel: "{{inputs.count}}"
    propagate: false
    allow_failure: true
    agent: coder
    prompt: |
      {{inputs.goal}}

      Do all of this in the project in your working directory, and nothing else. Follow its conventions, and test what
      you add. Others are attempting the same, and the best will be kept, so think before you take the first approach
      that comes to mind. Nobody is there to answer questions. End with a short account of what you did.
    check: *check

  # Its commit is the project without any attempt, which is where the reviews begin.
  base: { needs: attempts, run: "true" }

  none:
    needs: base
    if: "!phases.attempts.items.exists(attempt, attempt.status == 'succeeded')"
    run: echo "no attempt succeeded" >&2; exit 1

  judge:
    needs: none
    if: size(phases.attempts.items.filter(attempt, attempt.status == 'succeeded')) > 1
    agent: judge
    repeat:
      until: >-
        phases.judge.output.best < size(phases.attempts.items)
        && phases.attempts.items[phases.judge.output.best].status == 'succeeded'
      max: 2
    prompt: |
      Several attempts were made at this task:

      <task>
      {{inputs.goal}}
      </task>

      {{#each phases.attempts.items}}
      {{#if (eq status "succeeded")}}
      <attempt number="{{@index}}">
      {{abridge output 3000}}

      {{#each caveats}}
      This was noted of it: {{message}}

      {{/each}}
      Its commit is {{commit}}, and it changes these files: {{abridge changed 1000}}

      {{abridge diff 30000}}
      </attempt>

      {{/if}}
      {{/each}}
      Your working directory holds the project as it was before them. Where a part of a diff is left out,
      `git diff HEAD <commit>` shows it, if you can run commands. Choose the attempt that does the whole task
      correctly; among those, the best tested; and among those, the simplest. Judge by the diffs, not by what their
      authors claim. Give its number as `best`.{{#if previous}} There is no attempt {{previous.output.best}}.{{/if}}
    output_schema:
      type: object
      required: [best]
      properties:
        reason: { type: string }
        best: { type: integer, minimum: 0 }

  keep:
    needs: judge
    start_from: >-
      phases.judge.status == 'skipped'
      ? phases.attempts.items.filter(attempt, attempt.status == 'succeeded')[0].commit
      : phases.attempts.items[phases.judge.output.best].commit
    # `mend` answers a rejection. A reviewer who gives no verdict fails the run, and a resume asks again.
    allow_failure: rejected
    review: *review

  mend:
    description: Make the changes that the review asked for
    needs: keep
    if: phases.keep.status != 'succeeded'
    agent: coder
    prompt: |
      Your working directory holds the best of several attempts at this task:

      <task>
      {{inputs.goal}}
      </task>

      Its reviewer has asked for changes:

      <review>
      {{#each phases.keep.review.seats}}
      {{#if summary}}
      {{summary}}

      {{/if}}
      {{/each}}
      {{#each phases.keep.review.findings}}
      - {{#if severity}}[{{severity}}] {{/if}}{{#if this.file}}{{this.file}}{{#if line}}:{{line}}{{/if}}: {{/if}}{{message}}
      {{/each}}
      </review>

      Check each point against the code, and fix its cause. If a point is mistaken, leave the code alone and say why.
      Findings marked minor are optional. Nobody is there to answer questions. End with what you changed for each point.
    check: *check
    review: *review

land:
  history: tidy
  # The phases have checked their own result, so only a merge with newer commits is checked again.
  check: [bash, -e, -o, pipefail, -c, "{{#if moved}}{{inputs.check}}{{/if}}"]

outputs:
  choice: >-
    phases.judge.status != 'skipped' ? phases.judge.output : {
      'best': lists.range(inputs.count).filter(number, phases.attempts.items[number].status == 'succeeded')[0],
      'reason': 'No other attempt succeeded.'
    }
