description: One agent alone, with no check and no review. `flow eval run` compares workflows with it.

inputs:
  goal: { description: What to do }

agents:
  baseline: auto

phases:
  alone:
    agent: baseline
    # These are the words of the built-in `task`, so that the two differ only in the check and the review.
    prompt: |
      {{inputs.goal}}

      Do all of this in the project in your working directory, and nothing else. Read the code that you will change
      first, follow its conventions, and test what you add. Nobody is there to answer questions. Leave your changes
      in the working directory, and end with a short account of what you did.
