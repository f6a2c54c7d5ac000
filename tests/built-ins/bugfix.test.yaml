workflow: builtin:bugfix

tests:
  - name: a fix cannot empty the test that shows the bug
    inputs: { goal: The answer is wrong }
    files: { answer: "41" }
    replies:
      - &write { phase: reproduce/write, files: { check.sh: grep -q 42 answer }, reply: { command: sh check.sh } }
      - { phase: fix, role: agent, files: { check.sh: "" } }
      - &approve { role: reviewer, reply: "VERDICT: APPROVED" }
    expect:
      status: failed
      phases: { fix: { error: check.sh } }

  - name: a test that was added to an old file of tests is protected too
    inputs: { goal: The answer is wrong }
    files: { answer: "41", tests/all.sh: "true" }
    replies:
      - { phase: reproduce/write, files: { tests/all.sh: grep -q 42 answer }, reply: { command: sh tests/all.sh } }
      - { phase: fix, role: agent, files: { tests/all.sh: exit 0 } }
      - *approve
    expect:
      status: failed
      phases: { fix: { error: tests/all.sh } }

  - name: a source file that holds the test may be fixed, and the reviewer is shown that edit
    inputs: { goal: The answer is wrong }
    files: { lib.sh: "answer=41\n" }
    replies:
      - { phase: reproduce/write, files: { lib.sh: "answer=41\ntest $answer = 42\n" }, reply: { command: sh lib.sh } }
      - { phase: fix, role: agent, files: { lib.sh: "answer=41\ntest $answer = 41\n" } }
      - *approve
    expect:
      phases: { fix: { prompt_contains: [<own_edits>, "-test $answer = 42"] } }

  - name: a test that dies on a missing module does not show the bug
    inputs: { goal: The answer is wrong }
    files: { answer: "41" }
    replies:
      - &lacks_module
        phase: reproduce/write
        times: 1
        files: { check.sh: "test -e fixed || { echo \"ModuleNotFoundError: No module named 'yaml'\"; exit 1; }" }
        reply: { command: sh check.sh }
      - { phase: reproduce/write, files: { check.sh: "echo expected 42; grep -q 42 answer" }, reply: { command: sh check.sh } }
      - { phase: fix, role: agent, files: { answer: "42" } }
      - { role: reviewer, when: expected 42, reply: "VERDICT: APPROVED" }
    expect:
      phases: { reproduce: { prompt_contains: The test did not get to run } }

  - name: a missing module counts where it is the reported bug
    inputs: { goal: "It stops with: No module named 'yaml'" }
    replies:
      - *lacks_module
      - { phase: fix, role: agent, files: { fixed: "" } }
      - *approve

  - name: a red check shows the real commands, and the conversation goes on
    inputs: { goal: The answer is wrong, check: test -e tidy }
    files: { answer: "41" }
    replies:
      - *write
      - { phase: fix, role: agent, round: 1, when: Find its cause, files: { answer: "42" } }
      - { phase: fix, role: agent, when: test -e tidy, files: { tidy: "" } }
      - *approve
    expect:
      caveats: []
      phases: { fix: { rounds: 2, prompt_omits: [$TEST, $CHECK] } }

  - name: the test's command cannot keep the project's check from running
    inputs: { goal: The answer is wrong, check: "false" }
    files: { answer: "41" }
    replies:
      - { <<: *write, reply: { command: sh check.sh && exit 0 } }
      - { phase: fix, role: agent, files: { answer: "42" } }
      - *approve
    expect: { status: failed, phases: { fix: { error: the check still fails } } }

  - name: a test's command that fails halfway fails the check
    inputs: { goal: The answer is wrong, check: "true" }
    files: { answer: "41" }
    replies:
      - { <<: *write, reply: { command: sh check.sh && echo passed } }
      - { phase: fix, role: agent, files: { other: "" } }
      - *approve
    expect: { status: failed, phases: { fix: { error: the check still fails } } }

  - name: a test that does not compile does not show the bug
    inputs: { goal: The answer is wrong }
    files: { answer: "41" }
    replies:
      - { <<: *write, times: 1, files: { check.sh: "echo 'FAIL example.com/m [build failed]'; exit 1" } }
      - *write
      - { phase: fix, role: agent, files: { answer: "42" } }
      - *approve
    expect:
      phases: { reproduce: { prompt_contains: The test did not get to run } }

  - name: the test's author is told of the check, and that the test will be locked
    inputs: { goal: The answer is wrong, check: test -e answer }
    files: { answer: "41" }
    replies:
      - { <<: *write, files: { a.test.sh: "printf '\\033[31mexpected 42\\033[0m'; grep -q 42 answer" }, reply: { command: sh a.test.sh } }
      - { phase: fix, role: agent, files: { answer: "42" } }
      - *approve
    expect:
      phases:
        reproduce: { prompt_contains: [test -e answer, may not be edited] }
        fix: { prompt_contains: "<output>\nexpected 42\n", prompt_omits: "a.test.sh, " }

  - name: a coder that cannot show the bug says why, and is not asked again
    inputs: { goal: The answer is wrong }
    replies: [{ phase: reproduce/write, times: 1, reply: { command: "", reason: The answer is right. } }]
    expect:
      status: failed
      phases: { gave_up: { status: failed }, fix: { status: blocked } }

  - name: three tries with no failing test end in plain words
    inputs: { goal: The answer is wrong }
    replies: [{ <<: *write, files: { check.sh: "true" } }]
    expect:
      status: failed
      phases: { reproduce: { error: until it fails for the bug." was not achieved } }

  - name: a report that speaks of building does not excuse a missing module
    inputs: { goal: It fails to build the address }
    replies: [{ <<: *lacks_module, times: 3 }]
    expect: { status: failed, phases: { fix: { status: blocked } } }

  - name: a failed build counts where it is the reported bug
    inputs: { goal: It does not compile }
    replies:
      - { <<: *write, files: { check.sh: "test -e fixed || { echo 'error: could not compile'; exit 1; }" } }
      - { phase: fix, role: agent, files: { fixed: "" } }
      - *approve
