//! For randomly cut copies of the built-in workflows, the server says what `flow validate` says.

use serde_json::{Value, json};

use crate::language_client::Editor;
use crate::support::*;

const BUILT_INS: [&str; 6] = ["task", "bugfix", "best-of", "swarm", "feature", "review"];
const CASES: u64 = 120;
const QUESTIONS_PER_CASE: usize = 3;

/// The text without its end, without a long piece, or without a few characters.
fn cut(text: &str, random: &mut fastrand::Rng) -> String {
    let start = text.floor_char_boundary(random.usize(..text.len()));
    let length = match random.u8(..3) {
        0 => text.len(),
        1 => random.usize(..400),
        _ => random.usize(1..4),
    };
    format!(
        "{}{}",
        &text[..start],
        &text[text.floor_char_boundary(start + length)..]
    )
}

/// One of `validate`'s diagnostics, in the server's terms.
fn as_published(diagnostic: &Value) -> Value {
    let from_zero = |key: &str| diagnostic[key].as_u64().map_or(0, |number| number - 1);
    let parts = ["message", "help"].map(|key| diagnostic[key].as_str());
    json!({
        "start": { "line": from_zero("line"), "character": from_zero("column") },
        "severity": if diagnostic["severity"] == "error" { 1 } else { 2 },
        "code": diagnostic["code"],
        "message": parts.into_iter().flatten().collect::<Vec<_>>().join("; "),
    })
}

#[test]
fn any_cut_copy_has_the_diagnostics_of_validate_and_can_be_asked_about() {
    let project = Project::new();
    // `validate` counts columns in characters.
    let capabilities = json!({ "general": { "positionEncodings": ["utf-32"] } });
    let mut editor = Editor::with_flow(&project, capabilities);
    editor.open("flow.yaml", "");
    let (mut with_mistakes, mut with_completions, mut with_hovers) = (0, 0, 0);
    for seed in 0..CASES {
        let mut random = fastrand::Rng::with_seed(seed);
        let name = random.choice(BUILT_INS).unwrap();
        let whole = std::fs::read_to_string(format!("{ROOT}/workflows/{name}.yaml")).unwrap();
        let text = cut(&whole, &mut random);

        // The server is asked while the file on disk still has the text of the last case.
        let comparable = |it: Value| {
            let (severity, code, message) = (&it["severity"], &it["code"], &it["message"]);
            json!({ "start": it["range"]["start"], "severity": severity, "code": code, "message": message })
        };
        let published: Vec<_> = editor
            .change("flow.yaml", &text)
            .into_iter()
            .map(comparable)
            .collect();
        let validated = project.workflow(&text).flow(&["validate", "--json"]).json();
        let expected = validated["diagnostics"].as_array().unwrap();
        assert_eq!(
            published,
            Vec::from_iter(expected.iter().map(as_published)),
            "seed {seed}"
        );
        with_mistakes += usize::from(!expected.is_empty());

        let lines: Vec<&str> = text.split('\n').collect();
        for _ in 0..QUESTIONS_PER_CASE {
            let line = random.usize(..lines.len());
            let column = random.usize(..lines[line].len().min(40) + 2);
            with_completions += usize::from(!editor.offers("flow.yaml", line, column).is_empty());
            with_hovers +=
                usize::from(!editor.ask_at("hover", "flow.yaml", line, column).is_null());
        }
    }
    let counts = [with_mistakes, with_completions, with_hovers];
    assert!(counts.iter().all(|count| *count >= 30), "{counts:?}");
}
