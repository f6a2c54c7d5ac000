name: stored
phases:
  team: { uses: "github:example/flows/team.yaml@v1", with: { goal: the goal } }
land: { via: branch, squash: true, check: "true" }
outputs:
  merged: phases.team.output.merged
