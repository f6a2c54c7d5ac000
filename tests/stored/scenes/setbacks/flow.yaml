name: setbacks
workspace:
  resolver: claude
phases:
  left:
    run: echo left >shared
  right:
    run: echo right >shared
  flaky:
    needs: [left, right]
    run: test -e "$NOTES/mended"
  waived:
    needs: flaky
    start_from: phases.flaky.commit
    # codex is not installed, so claude takes over.
    agent: [codex, claude]
    prompt: Do what no reviewer approves.
    review:
      since: main
    max_rounds: 1
    on_exhausted: ask
  team:
    needs: waived
    workers:
      - count: 2
    queue:
      max_attempts: 1
      tasks:
        - id: a
          summary: Write the list
        - id: b
          summary: Write the list too
        - id: stuck
          summary: Need a second attempt
          depends_on: [a, b]
  last:
    needs: team
    prompt: Pass the check in the second round.
    check: test $FLOW_ROUND = 2
    max_rounds: 1
