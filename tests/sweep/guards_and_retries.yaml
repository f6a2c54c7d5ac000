env: { TOKEN: "made-up-{{run.id}}-0123456789" }
secrets: [TOKEN]
guard: { tests: ["*.test"], max_file_size: 1kB }
phases:
  work:
    agent: careless
    escalate: { after: 1, to: "careless:stronger" }
    prompt: x
    # It fails on the old tests and on the old code, so that it is run again.
    check: { run: "test -e code && test -e code.test", retries: 1, clean: true }
    review: { candidates: [reviewer], block_on: major }
