workflow: builtin:swarm

tests:
  - name: a check that is red at the start is repaired first
    inputs: { goal: Build a shed, check: test -e ground }
    replies:
      - &plan { role: planner, times: 1, reply: { tasks: [{ id: roof, summary: Lay the roof }] } }
      - &plan_nothing { role: planner, reply: { tasks: [] } }
      - { role: worker, task: repair, files: { ground: level } }
      - { role: worker, task: roof, files: { roof: tiles } }
      - &approve { role: reviewer, reply: "VERDICT: APPROVED" }
    expect:
      outputs: { merged: 1 }
      files: { ground: level, roof: tiles }

  - name: a test with no rule for the repair has none
    inputs: { goal: Build a shed, check: test -e roof }
    replies: [*plan, *plan_nothing, { role: worker, files: { roof: tiles } }, *approve]
    expect:
      phases: { build: { prompt_omits: 'id="repair"' } }
