description: Review this branch against its base, or a text. It exits 0 only on approval, so it can gate CI.

inputs:
  base: { description: "The branch to compare with; by default the remote's own, else main or master", default: "" }
  text: { description: "Review this instead; text=@FILE reads a file", default: null }
  goal: { description: What the change is meant to do, default: "" }
  reviewers: { description: "The seats of the panel, as in [claude, codex]; a majority must approve, and none find a blocker", type: array, default: [reviewer] }

agents:
  reviewer: auto

x-panel: &panel
  candidates: "{{inputs.reviewers}}"
  block_on: blocker
  prompt: |
    {{#if inputs.goal}}
    It is meant to do this: {{inputs.goal}}

    Does it do all of that, in fact and not only in appearance?

    Is it correct? Follow the unusual inputs and the failure paths, and read the code around the change, including
    its callers. Can it lose data, leak a secret, or let untrusted input act as code? Would a test fail if it broke?
    Does it hold anything that does not belong: unrelated edits, leftovers, generated files?
    {{/if}}

phases:
  base:
    if: inputs.text == null
    env: { BASE: "{{inputs.base}}" }
    run: |
      if [ -n "$BASE" ]; then set -- "$BASE" "origin/$BASE"; else set -- origin/HEAD origin/main origin/master main master; fi
      for name; do
        if git rev-parse --quiet --verify --end-of-options "$name^{commit}" >/dev/null; then echo "$name"; exit; fi
      done
      echo "there is no branch called any of: $*; fetch it, or name another with base=NAME" >&2
      exit 1

  changes:
    needs: base
    if: inputs.text == null
    review: { <<: *panel, since: "{{phases.base.output}}" }

  text:
    if: inputs.text != null
    review: { <<: *panel, subject: "{{inputs.text}}" }

outputs:
  review: "inputs.text == null ? phases.changes.review : phases.text.review"
