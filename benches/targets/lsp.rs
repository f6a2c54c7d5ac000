//! How soon the language server's diagnostics follow a keystroke.

use std::time::Instant;

use serde_json::json;

use crate::chain_of_prompts;
use crate::language_client::Editor;
use crate::measure::support::Project;
use crate::measure::{median, report};

const KEYSTROKES: usize = 41;

pub fn keystrokes() {
    for (phases, target) in [(50, 20.0), (1000, 150.0)] {
        let project = Project::new();
        let workflow = chain_of_prompts(phases);
        let mut editor = Editor::with_flow(&project, json!({}));
        editor.open("flow.yaml", &workflow);
        let typing = |letters: usize| {
            let field = "x".repeat(letters);
            format!("{workflow}  last:\n    needs: p1\n    prompt: '{{{{phases.p1.{field}}}}}'\n")
        };
        let time_to_diagnostic = |letters| {
            let text = typing(letters);
            let began = Instant::now();
            assert_eq!(editor.change("flow.yaml", &text).len(), 1);
            began.elapsed().as_secs_f64() * 1000.0
        };
        let took = median((1..=KEYSTROKES).map(time_to_diagnostic));
        report(
            &format!("from a keystroke to its diagnostics, {phases} phases"),
            took,
            target,
            "ms",
        );

        let last_line = typing(1).lines().count() - 1;
        let time_to_completion = |_| {
            let began = Instant::now();
            assert!(
                editor
                    .offers("flow.yaml", last_line, 26)
                    .contains(&"output".to_owned())
            );
            began.elapsed().as_secs_f64() * 1000.0
        };
        let took = median((0..KEYSTROKES).map(time_to_completion));
        report(
            &format!("a completion, {phases} phases"),
            took,
            target,
            "ms",
        );
    }
}
