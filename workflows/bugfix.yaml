description: Write a test that is seen to fail because of a bug, and then fix the bug.

inputs:
  goal: { description: "The bug: what happens, and what should" }
  check: { description: "A shell command that must pass, such as `npm test`", default: "" }
  can_ask: { description: Whether an agent may stop and ask you a question, type: boolean, default: false }

agents:
  coder: auto
  reviewer: auto

guard:
  # The usual names of tests. Those of the project file are added to them.
  tests: [test/, tests/, spec/, __tests__/, "test_*", "*_test.*", "*.test.*", "*.spec.*", conftest.py]

phases:
  # Its commit is where the review begins, so that the test is reviewed with the fix.
  start: { run: "true" }

  reproduce:
    needs: start
    description: Write a test until it fails for the bug.
    repeat: { until: "phases.red.status == 'succeeded' || phases.write.output.command == ''", max: 3 }
    phases:
      write:
        description: Add a test that shows the bug
        agent: coder
        can_ask: "{{inputs.can_ask}}"
        continue: write
        prompt: |
          {{#if previous}}
          That does not show the bug:

          <output>
          {{abridge previous.output.report 12000}}
          </output>

          Change the test so that it runs, and fails because of the bug. If you have already fixed the bug, take that fix
          out again: it comes in the next step.
          {{else}}
          This bug was reported:

          {{inputs.goal}}

          Find its cause, and add to the project's tests the smallest one that fails because of it and will pass once
          it is fixed. Do not fix the bug yet. {{#unless inputs.can_ask}}Nobody is there to answer questions. {{/unless}}Give as `command` a shell command
          that runs just this test, from the project's root.

          Once the test is seen to fail, its file may not be edited again. So format and lint it now, as the project requires.
          {{/if}}

          If no test can show the bug, give an empty `command`, and say why in `reason`.
        output_schema:
          type: object
          required: [command]
          properties: { command: { type: string }, reason: { type: string } }
      red:
        needs: write
        if: phases.write.output.command != ''
        allow_failure: true
        propagate: false
        # The coder's command runs as its tests would under any check.
        env:
          TEST: "{{phases.write.output.command}}"
          START: "{{phases.start.commit}}"
          BUG: "{{abridge inputs.goal 50000}}"
          # What test runners print when they cannot build or load a test.
          NOT_BUILT: '\[build failed\]|could not compile|errors? during collection|Test suite failed to run'
          # What they print when they lack a module, or find no test.
          NEVER_RAN: "No module named|ModuleNotFoundError|Cannot find (module|package)|MODULE_NOT_FOUND|\
            no required module provides|can't find crate|unlinked crate|undeclared crate|cannot load such file|\
            no tests ran|No tests? (files )?found|file or directory not found|^Could not find '"
        run: |
          if git diff --quiet "$START" HEAD 2>/dev/null; then echo "No test was added."; exit 1; fi
          bash -n -c "$TEST" 2>&1 || { echo "The test could not be run."; exit 1; }
          code=0
          output=$(mktemp)
          trap 'rm -f "$output"' EXIT
          bash -e -o pipefail -c "$TEST" >"$output" 2>&1 || code=$?
          # This takes the colour codes out.
          sed "s/$(printf '\033')\[[0-9;]*m//g" "$output"
          case $code in
            0) echo "The test passes."; exit 1 ;;
            126 | 127) echo "The test could not be run."; exit 1 ;;
          esac
          # A missing module counts only where the report says that this is the bug.
          if grep -qiE "$NEVER_RAN|import ?error|missing (module|package|dependency)" <<<"$BUG"; then exit 0; fi
          if grep -qE "$NEVER_RAN" "$output"; then
            echo "The test did not get to run: a module is missing, or no test was found."
            exit 1
          fi
          # The same holds for a failed build.
          if grep -qiE "$NOT_BUILT|(not|n't|to) (compile|build)" <<<"$BUG"; then exit 0; fi
          if grep -qE "$NOT_BUILT" "$output"; then
            echo "The test did not get to run: it cannot be built or loaded."
            exit 1
          fi
    outputs:
      command: phases.write.output.command
      report: phases.red.output
      reason: "has(phases.write.output.reason) ? phases.write.output.reason : 'it gave no reason'"

  gave_up:
    needs: reproduce
    if: phases.reproduce.output.command == ''
    env: { REASON: "{{abridge phases.reproduce.output.reason 5000}}" }
    run: 'echo "the coder found no test that shows the bug: $REASON" >&2; exit 1'

  fix:
    needs: gave_up
    description: Fix the bug that the new test shows
    agent: coder
    can_ask: "{{inputs.can_ask}}"
    continue: reproduce
    prompt: |
      Now fix this bug, at its cause and wherever else the same mistake is made:

      {{inputs.goal}}

      A test for it has been added, which `{{phases.reproduce.output.command}}` runs. It now fails like this:

      <output>
      {{abridge phases.reproduce.output.report 12000}}
      </output>

      Make it pass without weakening it, and change nothing else. Any further tests go in a file that you may change.
      {{#unless inputs.can_ask}}Nobody is there to answer questions. {{/unless}}End with a short account of the cause and the fix.
    guard:
      protect: ["{{phases.reproduce.added}}", "{{phases.reproduce.changed_tests}}"]
    check:
      - bash
      - -e
      - -o
      - pipefail
      - -c
      # The brackets keep an `exit` or a `cd` in the coder's command away from the project's check.
      - |-
        {{#unless old_tests}}
        (
        {{phases.reproduce.output.command}}
        )
        {{/unless}}
        {{inputs.check}}
    review:
      candidates: [reviewer]
      block_on: blocker
      since: "{{phases.start.commit}}"
      prompt: |
        The task shows how the new test failed before the fix. Is that the reported bug, and not a fault in the test or in
        the set-up? Is the bug fixed at its cause, and nothing else broken?

        Is it correct? Follow the unusual inputs and the failure paths, and read the code around the change, including
        its callers. Can it lose data, leak a secret, or let untrusted input act as code? Would a test fail if it broke?
        Does it hold anything that does not belong: unrelated edits, leftovers, generated files?

land:
  history: tidy
  # The phases have checked their own result, so only a merge with newer commits is checked again.
  check: [bash, -e, -o, pipefail, -c, "{{#if moved}}{{inputs.check}}{{/if}}"]

outputs:
  summary: phases.fix.output
  test: phases.reproduce.output.command
