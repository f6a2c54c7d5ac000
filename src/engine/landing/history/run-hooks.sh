#!/bin/sh
# Runs pre-commit and commit-msg for a commit, in a worktree that is at its parent.
# The message comes on standard input, and goes to standard output as commit-msg left it.
set -eu
commit=$1 pre_commit=$2 commit_msg=$3

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cat >"$scratch/COMMIT_EDITMSG"

# The worktree's own index is read-only in the sandbox.
export GIT_INDEX_FILE="$scratch/index"
git read-tree HEAD
git update-index -q --refresh
git read-tree -m -u HEAD "$commit"

if [ -n "$pre_commit" ]; then
  "$pre_commit" >&2
  if ! git diff --name-only --exit-code "$commit" -- >&2; then
    echo "pre-commit changed the files above, which would land unchecked. Run it in the check too." >&2
    exit 1
  fi
fi
if [ -n "$commit_msg" ]; then
  "$commit_msg" "$scratch/COMMIT_EDITMSG" >&2
fi
cat "$scratch/COMMIT_EDITMSG"
