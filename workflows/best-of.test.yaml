tests:
  - name: only the chosen attempt is kept, and a failed one is not shown to the judge
    inputs: { goal: Write a greeting }
    replies:
      - { phase: "attempts/each[0]", files: { first: Hello } }
      - { phase: "attempts/each[1]", fail: unknown, files: { second: Broken } }
      - { phase: "attempts/each[2]", files: { third: Good day } }
      - { phase: judge, times: 1, reply: { best: 3 } }
      - { phase: judge, reply: { best: 2 } }
      - { role: reviewer, reply: "VERDICT: APPROVED" }
    expect:
      phases:
        judge: { prompt_contains: [+Hello, +Good day, 'number="2"', no attempt 3], prompt_omits: Broken }
        keep: { prompt_contains: +Good day }
      files: { first: false, second: false, third: Good day }

  - name: an attempt that failed cannot be chosen
    inputs: { goal: Write a greeting, count: 2, check: test -e first }
    replies:
      - { phase: "attempts/each[0]", files: { first: Hello } }
      - { phase: "attempts/each[1]", files: { second: Broken } }
      - { phase: judge, reply: { best: 1 } }
    expect: { status: failed, files: { second: false } }

  - name: with no sound attempt there is nothing to judge
    inputs: { goal: Write a greeting }
    replies: [{ phase: "attempts/*", fail: unknown }]
    expect:
      status: failed
      phases: { judge: { status: blocked } }
