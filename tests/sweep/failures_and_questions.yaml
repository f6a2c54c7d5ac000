workspace: { setup: "true" }
phases:
  chain:
    agent: ["coder:broken", coder]
    prompt: file chain
  optional:
    agent: coder:broken
    prompt: file never
    allow_failure: true
  confirm:
    needs: [chain, optional]
    ask: Go on?
  steps:
    needs: confirm
    for_each: [1, 2]
    sequential: true
    phases:
      count: { run: echo step >> steps }
outputs:
  chain: phases.chain.output
