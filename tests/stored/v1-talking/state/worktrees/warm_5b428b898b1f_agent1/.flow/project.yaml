check: { run: sh tests/run, clean: true }
workspace: { keep_warm: 1, setup: 'true' }
guard: { protect: [.flow/**], tests: [tests/] }
land: { history: tidy }
