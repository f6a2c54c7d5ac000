tests:
  - name: planned tasks and those of a folder all merge
    inputs: { goal: Build a shed, spec: It is green., tasks: tasks, count: 2 }
    files: { tasks/pending/door.md: Hang the door }
    replies:
      - { role: planner, times: 1, reply: { tasks: [{ id: roof, summary: Lay the roof }] } }
      - { role: planner, reply: { tasks: [] } }
      - { role: worker, task: roof, files: { roof: tiles } }
      - { role: worker, task: door, files: { door: oak } }
      - { role: reviewer, reply: "VERDICT: APPROVED" }
    expect:
      outputs: { merged: 2 }
      phases:
        build/task[roof]: { prompt_contains: [Build a shed, It is green., Lay the roof] }
      files: { roof: tiles, door: oak }

  - name: an empty plan is no success
    inputs: { goal: Build a shed }
    replies: [{ role: planner, reply: { tasks: [] } }]
    expect: { status: failed }
