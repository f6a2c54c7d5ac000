inputs:
  goal: { description: What to build }
phases:
  build:
    planner: { prompt: "{{inputs.goal}}", max_calls: 1 }
    workers: [{ count: 1 }]
    check: "true"
    review: {}
outputs:
  merged: phases.build.output.merged
