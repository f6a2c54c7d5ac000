//! Real Neovim, set up as the docs say. `neovim.lua` types, and checks what it then sees.

use crate::support::*;

const WORKFLOW: &str = r#"phases:
  plan:
    prompt: Plan.
    output_schema: { properties: { title: { type: string }, steps: { type: array } } }
  audit:
    uses: ./audit.yaml
  build:
    needs: [plan, audit]
    description: é赤👩
"#;

const CALLED_WORKFLOW: &str = "phases:
  prepare: { run: make }
  inspect: { needs: prepare, prompt: Look. }
outputs:
  verdict: phases.inspect.output
";

const TESTS: &str = "tests:
  - name: it passes
    replies: [{ phase: audit/inspect, reply: fine }]
";

#[test]
#[ignore = "needs nvim"]
fn neovim_shows_fixes_completes_and_jumps() {
    let project = Project::new();
    project
        .workflow(WORKFLOW)
        .write("audit.yaml", CALLED_WORKFLOW);
    project.write("flow.test.yaml", TESTS).real_tool("nvim");
    project.program("flow", &format!("exec {FLOW} \"$@\""));
    let page = std::fs::read_to_string(format!("{ROOT}/docs/editors.md")).unwrap();
    let setup = page
        .split("```")
        .find_map(|block| block.strip_prefix("lua\n"));
    project.write("../init.lua", setup.unwrap());
    let mut nvim = project.command("nvim");
    nvim.args(["--headless", "-n", "-i", "NONE", "-u", "../init.lua", "-c"]);
    nvim.arg(format!("luafile {ROOT}/tests/flow/lsp/neovim.lua"));
    Running::start(&mut nvim)
        .finish()
        .exits(0)
        .says("all steps passed");
    // The editor never saved, so the server has worked on unsaved text throughout.
    assert_eq!(project.read("flow.yaml"), WORKFLOW);
}
