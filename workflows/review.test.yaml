tests:
  - name: a branch is reviewed against main, and a rejection fails the run
    files: { old.txt: Old }
    branch_files: { new.txt: New }
    replies: [{ role: reviewer, reply: { verdict: request_changes, summary: Not yet. } }]
    expect:
      status: failed
      outputs: { review: { verdict: rejected } }
      phases:
        changes: { prompt_contains: [+New, "Is it correct?"], prompt_omits: +Old }

  - name: a text is reviewed by the seats that are named
    inputs: { text: A draft, goal: Persuade, reviewers: [claude, codex] }
    replies: [{ role: reviewer, reply: "VERDICT: APPROVED" }]
    expect:
      outputs: { review: { verdict: approved, approvals: 2 } }
      phases:
        text: { models: [claude, codex], prompt_contains: [A draft, Persuade] }
        changes: { status: skipped }

  - name: nothing to review is no approval
    expect: { status: failed }

  - name: a base that is not there is no approval
    inputs: { base: develop }
    expect:
      status: failed
      phases: { base: { error: there is no branch } }

  - name: an empty text is no approval, whatever the branch holds
    inputs: { text: "" }
    branch_files: { new.txt: New }
    replies: [{ reply: "VERDICT: APPROVED" }]
    expect: { status: failed }
