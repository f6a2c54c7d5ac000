description: Make several attempts at one task, and keep the one that a judge prefers.

inputs:
  goal: { description: What to do }
  count: { description: How many attempts, type: integer, default: 3 }
  check: { description: "A shell command that must pass, such as `npm test`", default: "" }

agents:
  coder: auto
  judge: { model: auto, access: read }
  reviewer: auto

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
    message: "{{inputs.goal}}"
    check: [bash, -e, -o, pipefail, -c, "{{inputs.check}}"]

  none:
    needs: attempts
    if: "!phases.attempts.items.exists(attempt, attempt.status == 'succeeded')"
    run: echo "no attempt succeeded" >&2; exit 1

  judge:
    needs: none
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
      {{output}}

      {{diff}}
      </attempt>

      {{/if}}
      {{/each}}
      Your working directory holds the project as it was before them. Choose the attempt that does the whole task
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
    start_from: phases.attempts.items[phases.judge.output.best].commit
    review:
      candidates: [reviewer]
      since: "{{phases.judge.commit}}"
      prompt: |
        Does it do this task, all of it and correctly? {{inputs.goal}}

        Is it correct? Follow the unusual inputs and the failure paths, and read the code around the change, including
        its callers. Can it lose data, leak a secret, or let untrusted input act as code? Would a test fail if it broke?
        Does it hold anything that does not belong: unrelated edits, leftovers, generated files?

land:
  # The phases have checked their own result, so only a merge with newer commits is checked again.
  check: [bash, -e, -o, pipefail, -c, "{{#if moved}}{{inputs.check}}{{/if}}"]

outputs:
  choice: phases.judge.output
