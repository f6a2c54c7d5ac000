workflow: builtin:best-of

tests:
  - name: a lone survivor needs no judge
    inputs: { goal: Write a greeting, count: 2 }
    replies:
      - { phase: "attempts/each[0]", fail: unknown }
      - &second { phase: "attempts/each[1]", files: { greeting: Helo }, reply: I wrote it. }
      - &approve { role: reviewer, reply: "VERDICT: APPROVED" }
    expect:
      outputs: { choice: { best: 1 } }
      phases: { judge: { status: skipped }, keep: { prompt_contains: +Helo }, mend: { status: skipped } }
      files: { greeting: Helo }

  - name: a rejection is mended on the chosen attempt
    inputs: { goal: Write a greeting, count: 2 }
    replies:
      - &first { phase: "attempts/each[0]", files: { other: Hi } }
      - *second
      - &choose { phase: judge, reply: { best: 1 } }
      - &reject { phase: keep, reply: { verdict: request_changes, findings: [{ file: greeting, message: It is misspelt. }] } }
      - { phase: mend, role: agent, when: It is misspelt., files: { note: Mended } }
      - { role: reviewer, when: +Helo, reply: "VERDICT: APPROVED" }
    expect:
      files: { greeting: Helo, note: Mended, other: false }

  - name: mended work must pass the check
    inputs: { goal: Write a greeting, count: 2, check: test ! -e broken }
    replies: [*first, *second, *choose, *reject, { phase: mend, role: agent, files: { broken: "" } }, *approve]
    expect: { status: failed, phases: { mend: { error: the check still fails } } }

  - name: a rejection that no rule mends fails the run
    inputs: { goal: Write a greeting, count: 2 }
    replies: [*first, *second, *choose, *reject]
    expect:
      status: failed
      phases: { mend: { status: blocked } }
