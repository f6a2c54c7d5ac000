tests:
  - name: a red check and a rejection each go back to the coder
    inputs: { goal: Write the answer, check: grep -q 42 answer }
    replies:
      - { role: agent, round: 1, files: { answer: "41" } }
      - { role: agent, files: { answer: "42" }, reply: It is 42. }
      - { role: reviewer, round: 2, reply: { verdict: request_changes, summary: Say why. } }
      - { role: reviewer, reply: "VERDICT: APPROVED" }
    expect:
      outputs: { summary: It is 42. }
      phases:
        task: { rounds: 3, prompt_contains: [Write the answer, "check failed", Say why.] }
      files: { answer: "42" }

  - name: work that is never approved fails
    inputs: { goal: Write the answer }
    replies:
      - { role: agent, files: { answer: "41" } }
      - { role: reviewer, reply: "VERDICT: NEEDS_CHANGES" }
    expect: { status: failed, files: { answer: false } }
