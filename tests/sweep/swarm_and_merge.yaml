phases:
  build:
    planner: { agent: planner, prompt: Plan., max_calls: 2 }
    workers: [{ agent: worker, count: 2 }]
    queue: { dir: tasks, tasks: [{ id: stuck, summary: z }], max_attempts: 1 }
    check: "true"
    allow_failure: true
land: { via: merge, squash: true, check: test -e filed }
outputs:
  tasks: phases.build.output.tasks.map(task, [task.id, task.status, task.attempts])
