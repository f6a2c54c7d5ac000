defaults: { agent: coder }
phases:
  fan:
    for_each: [a, b]
    prompt: file {{item}}
  loop:
    repeat: { until: iteration == 2, max: 3 }
    continue: loop
    prompt: file loop
  join:
    needs: [fan, loop]
    prompt: 'file join after {{file "loop"}}'
    check: test -e a && test -e b
    review: { candidates: ["reviewer:one", "coder:broken"], fallback: ["reviewer:one", "reviewer:two"] }
outputs:
  fan: phases.fan.output
  loop: phases.loop.output
  join: "[phases.join.output, phases.join.rounds, phases.join.review.approvals]"
