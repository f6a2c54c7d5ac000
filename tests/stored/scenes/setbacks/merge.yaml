name: merge
phases:
  build:
    prompt: Build it.
land:
  via: merge
  check: test -e build
