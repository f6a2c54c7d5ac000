workflow: builtin:feature

tests:
  - name: one seat's blocker is mended, with the design, its severity and its line
    inputs: { goal: Add a login }
    answers: { approve: "yes" }
    replies:
      - &design { phase: design, reply: Keep it in login.txt. }
      - &plan { role: planner, times: 1, reply: { tasks: [Write it] } }
      - &plan_nothing { role: planner, reply: { tasks: [] } }
      - &work { role: worker, files: { login.txt: open } }
      - phase: panel
        times: 1
        reply:
          verdict: request_changes
          summary: Anyone can get in.
          findings: [{ severity: blocker, file: login.txt, line: 1, message: It asks for no password. }]
      - { phase: mend, role: agent, when: Keep it in login.txt., files: { login.txt: locked } }
      - &approve { role: reviewer, reply: "VERDICT: APPROVED" }
    expect:
      caveats: []
      phases:
        mend: { prompt_contains: [Anyone can get in., "[blocker] login.txt:1: It asks for no password."] }
        panel: { prompt_contains: Keep it in login.txt. }
      files: { login.txt: locked }

  - name: nothing is mended when the panel was only silent
    inputs: { goal: Add a login }
    answers: { approve: "yes" }
    replies: [*design, *plan, *plan_nothing, *work, { phase: panel, fail: unknown }, *approve]
    expect:
      status: failed
      phases: { mend: { status: blocked } }
