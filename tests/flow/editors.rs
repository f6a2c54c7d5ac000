//! What an editor makes of flow's files, through the real yaml-language-server.

use std::process::Command;

use serde_json::{Value, json};

use crate::language_client::Editor;
use crate::support::*;

/// The last release that runs on Node 20.
const SERVER: &str = "yaml-language-server@1.25.0";

fn start_editor(project: &Project) -> Editor {
    let mut command = Command::new("npx");
    command.args(["--yes", SERVER, "--stdio"]);
    let mut editor = Editor::connect(project, &mut command);
    editor.yaml_settings = json!({
        "schemaStore": { "enable": false },
        "validate": true,
        "completion": true,
        "hover": true,
    });
    editor.initialize(json!({ "workspace": { "configuration": true } }));
    editor
}

#[test]
#[ignore = "installs yaml-language-server with npm"]
fn an_editor_completes_describes_and_checks_the_file_from_init() {
    let project = Project::new();
    project.flow(&["init"]).exits(0);
    let text = project.read("flow.yaml");
    let mut editor = start_editor(&project);
    let line = text
        .lines()
        .position(|line| line.contains("max_rounds"))
        .unwrap();
    assert_eq!(editor.open("flow.yaml", &text), [] as [Value; 0]);
    assert_has(
        editor.ask_at("hover", "flow.yaml", line, 6)["contents"].take(),
        "rounds",
    );

    editor.open("key.yaml", &text.replace("    max_rounds: 3", "    "));
    let keys = editor.offers("key.yaml", line, 4);
    assert!(
        ["needs", "for_each", "max_rounds"]
            .iter()
            .all(|key| keys.iter().any(|known| known == key)),
        "{keys:?}"
    );
    editor.open(
        "value.yaml",
        &text.replace("max_rounds: 3", "on_exhausted: "),
    );
    assert_has(editor.offers("value.yaml", line, 18).join(" "), "accept");

    let found = editor.open("misspelt.yaml", &text.replace("max_rounds", "max_ronds"));
    assert_has(&found[0]["message"], "max_ronds");
    assert_eq!(found[0]["range"]["start"]["line"], line);

    for file in std::fs::read_dir(format!("{ROOT}/workflows"))
        .unwrap()
        .map(Result::unwrap)
    {
        let name = file.file_name().into_string().unwrap();
        let kind = if name.contains(".test.") {
            "test"
        } else {
            "workflow"
        };
        let text = std::fs::read_to_string(file.path()).unwrap();
        let text =
            format!("# yaml-language-server: $schema={ROOT}/schemas/{kind}.schema.json\n{text}");
        assert_eq!(editor.open(&name, &text), [] as [Value; 0], "{name}");
        let found = editor.open(&format!("bad-{name}"), &format!("{text}stray: 1\n"));
        assert!(!found.is_empty(), "{name}");
    }
}
