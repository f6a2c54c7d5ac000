name: demo

# Shell scripts that stand in for agents. `flow run --agent coder=claude` puts a real one in a script's place.
harnesses:
  scripted-coder: { command: [sh, scripted-coder.sh] }
  scripted-reviewer: { command: [sh, scripted-reviewer.sh] }
agents:
  coder: scripted-coder
  reviewer: scripted-reviewer

phases:
  fix:
    agent: coder
    prompt: "`sh test.sh` fails. Make duration.sh print every duration as minutes and two-digit seconds."
    check: sh test.sh
    review: { candidates: [reviewer] }
