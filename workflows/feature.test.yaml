tests:
  - name: an approved design is built, and what the panel finds is mended
    inputs: { goal: Add a greeting }
    answers: { approve: "yes" }
    replies:
      - { phase: design, reply: Put it in greeting.txt. }
      - { role: planner, times: 1, reply: { tasks: [Write it] } }
      - { role: planner, reply: { tasks: [] } }
      - { role: worker, files: { greeting.txt: Helo } }
      - { phase: panel, reply: { verdict: request_changes, findings: [{ file: greeting.txt, message: It is misspelt. }] } }
      - { phase: mend, role: agent, files: { greeting.txt: Hello } }
      - { role: reviewer, reply: "VERDICT: APPROVED" }
    expect:
      phases:
        approve: { prompt_contains: Put it in greeting.txt. }
        build: { prompt_contains: Put it in greeting.txt. }
        mend: { status: succeeded, prompt_contains: It is misspelt. }
      files: { greeting.txt: Hello }

  - name: a panel that never approves fails the run
    inputs: { goal: Add a greeting }
    answers: { approve: "yes" }
    replies:
      - { role: planner, reply: { tasks: [Write it] } }
      - { phase: build, role: reviewer, reply: "VERDICT: APPROVED" }
      - { role: reviewer, reply: "VERDICT: NEEDS_CHANGES" }
      - { files: { greeting.txt: Helo } }
    expect: { status: failed }

  - name: nothing is built from a design that is declined
    inputs: { goal: Add a greeting }
    answers: { approve: "no" }
    replies: [{ phase: design }]
    expect:
      status: failed
      phases: { build: { status: blocked } }

  - name: an empty plan is no success
    inputs: { goal: Add a greeting }
    answers: { approve: "yes" }
    replies: [{ role: planner, reply: { tasks: [] } }, { reply: "VERDICT: APPROVED" }]
    expect: { status: failed }
