name: talking
phases:
  build:
    agent: claude
    prompt: Build it.
    max_rounds: 2
    check: test -e by-hand
    review: { candidates: [claude:opus] }
