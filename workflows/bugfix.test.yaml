tests:
  - name: the fix waits for a test that really fails
    inputs: { goal: The answer is wrong }
    files: { answer: "41" }
    replies:
      - { phase: reproduce/write, times: 1, files: { test.sh: "true" }, reply: { command: sh test.sh } }
      - { phase: reproduce/write, times: 1, reply: { command: no-such-runner } }
      - { phase: reproduce/write, files: { test.sh: "echo expected 42; grep -q 42 answer" }, reply: { command: sh test.sh } }
      - { phase: fix, role: agent, round: 1, reply: It looks fine to me. }
      - { phase: fix, role: agent, files: { answer: "42" } }
      - { role: reviewer, reply: "VERDICT: APPROVED" }
    expect:
      outputs: { test: sh test.sh }
      phases:
        reproduce: { prompt_contains: [The test passes., The test could not be run.] }
        fix: { rounds: 2, prompt_contains: [expected 42, +++ b/test.sh] }
      files: { answer: "42", test.sh: grep }

  - name: a bug that cannot be shown is not fixed
    inputs: { goal: It feels slow }
    replies: [{ phase: reproduce/write, files: { test.sh: "true" }, reply: { command: sh test.sh } }]
    expect:
      status: failed
      phases: { fix: { status: blocked } }

  - name: a command that fails is no test
    inputs: { goal: It is broken }
    replies:
      - { phase: reproduce/write, times: 2, reply: { command: test -e fixed } }
      - { phase: reproduce/write, files: { test.sh: "true" }, reply: { command: sh test.sh ( } }
    expect:
      status: failed
      phases: { fix: { status: blocked } }
