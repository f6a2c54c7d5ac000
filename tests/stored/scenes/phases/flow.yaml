name: stored
inputs:
  goal: { default: the goal }
env: { GOAL: "{{inputs.goal}}" }
phases:
  fan: { for_each: [a, b], prompt: "{{item}}" }
  loop: { run: echo pass >> loop, repeat: { until: iteration == 2, max: 2 }, retries: 1 }
  confirm: { needs: [fan, loop], ask: Go on? }
  group:
    needs: confirm
    phases:
      first: { run: touch first }
      build: { needs: first, prompt: '{{inputs.goal}} {{file "loop"}}', check: "true", review: {} }
      polish: { needs: build, continue: build, prompt: Polish it }
    outputs: { rounds: phases.build.rounds }
outputs:
  rounds: phases.group.output.rounds
