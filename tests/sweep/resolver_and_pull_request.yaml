workspace: { resolver: worker }
phases:
  one: { run: echo one > shared }
  two: { run: echo two > shared }
  build:
    needs: [one, two]
    workers: [{ agent: worker }]
    queue: { tasks: [{ id: filed, summary: x }] }
    review: { candidates: [reviewer] }
land: pr
