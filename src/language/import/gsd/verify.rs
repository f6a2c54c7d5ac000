//! Turns a gsd-2 step's `produces` and `verify` into its phase's `check` and `review`.

use serde_json::{Map, Value, json};

use super::params::Params;
use super::pattern;
use crate::base::text::shell_word;
use crate::language::import::fields::Fields;
use crate::language::import::values::{escape_tags, join_paragraphs};

/// What a step's work is held to.
#[derive(Default)]
pub struct Verification {
    /// The shell commands that must all succeed.
    commands: Vec<String>,
    /// The variables through which parameters reach the commands.
    env: Map<String, Value>,
    /// The template of a last command, whose code comes from a parameter.
    command_template: Option<String>,
    review_prompt: Option<String>,
}

impl Verification {
    pub fn read(step: &Fields, params: &Params) -> Self {
        let mut verification = Self::default();
        let mut quoted_files = Vec::new();
        for file in step.texts("produces") {
            let quoted = params.to_script(&shell_word(&file), &mut verification.env);
            verification.commands.push(format!("test -e {quoted}"));
            quoted_files.push(quoted);
        }
        if let Some(verify) = step.map("verify") {
            verification.add_policy(&verify, &quoted_files, params);
        }
        verification
    }

    fn add_policy(&mut self, verify: &Fields, quoted_files: &[String], params: &Params) {
        match verify.required_text("policy").as_str() {
            "content-heuristic" => self.add_content_tests(verify, quoted_files),
            "shell-command" => {
                let command = verify.required_text("command");
                if params.gives_a_command_of(&command) {
                    self.command_template = Some(params.to_template(&command));
                } else {
                    self.commands
                        .push(params.to_script(&command, &mut self.env));
                }
            }
            "prompt-verify" => {
                let question = params.to_template(&verify.required_text("prompt"));
                let how_to_answer = "Approve for PASS, and ask for changes for FAIL.".to_owned();
                self.review_prompt = join_paragraphs([question, how_to_answer]);
            }
            // A person's review is a phase of its own, and a missing policy has been reported.
            "human-review" | "" => {}
            other => verify.warn(
                "policy",
                format!("left out: the policy `{other}`"),
                "add a `check` or a `review` in its place",
            ),
        }
    }

    fn add_content_tests(&mut self, verify: &Fields, quoted_files: &[String]) {
        if quoted_files.is_empty() {
            let why = "the step `produces` no file to check";
            verify.leave_out(&["policy", "minSize", "pattern"], why);
            return;
        }
        if let Some(size) = verify.number("minSize") {
            for file in quoted_files {
                self.commands
                    .push(format!("test \"$(wc -c <{file})\" -ge {size}"));
            }
        }
        if let Some(pattern) = pattern::read_as_posix(verify) {
            let pattern = shell_word(&pattern);
            for file in quoted_files {
                self.commands.push(format!("grep -Eq -- {pattern} {file}"));
            }
        }
    }

    /// The value of the phase's `check`, which is null if there is nothing to run.
    pub fn to_check(&self) -> Value {
        let run = match (self.commands.as_slice(), &self.command_template) {
            ([], None) => return Value::Null,
            ([command], None) if command.is_empty() => return Value::Null,
            ([command], None) => json!(command),
            // With each command shown, the agent can tell which of them failed.
            (commands, None) => json!(format!("set -x\n{}\n", commands.join("\n"))),
            ([], Some(template)) => json!(["sh", "-c", template]),
            (commands, Some(template)) => {
                let script = format!("{}\nsh -c \"$1\"\n", escape_tags(&commands.join("\n")));
                json!(["sh", "-exc", script, "sh", template])
            }
        };
        if self.env.is_empty() {
            run
        } else {
            json!({ "run": run, "env": self.env })
        }
    }

    /// The value of the phase's `review`, which is null if no agent has to judge the work.
    pub fn to_review(&self) -> Value {
        match &self.review_prompt {
            Some(prompt) => json!({ "prompt": prompt }),
            None => Value::Null,
        }
    }
}
