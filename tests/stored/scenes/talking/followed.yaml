name: followed
phases:
  propose:
    agent: claude
    prompt: Propose it.
    review: { candidates: [claude:opus] }
land: { via: pr, branch: proposal, follow: { merge: true } }
