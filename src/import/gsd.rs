//! A gsd-2 step workflow.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use super::{Fields, id_of, literal, paragraphs};
use crate::text::shell_word;

const LIST_MATCHES: &str = r#"while IFS= read -r line || [ -n "$line" ]; do
  if [[ $line =~ $PATTERN ]]; then echo "${BASH_REMATCH[1]:-${BASH_REMATCH[0]}}"; fi
done <"$SOURCE"
"#;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{\s*([\w-]+)\s*\}\}|\{\{").expect("the pattern is valid"));

/// What the steps share.
struct Known {
    params: Vec<String>,
    /// By step: the files that it leaves, and the phase that ends it.
    steps: HashMap<String, (Vec<String>, String)>,
}

impl Known {
    fn param<'a>(&self, found: &'a regex::Captures) -> Option<&'a str> {
        found
            .get(1)
            .map(|name| name.as_str())
            .filter(|name| self.params.iter().any(|param| param == name))
    }

    fn template(&self, text: &str) -> String {
        let replace = |found: &regex::Captures| {
            self.param(found).map_or_else(
                || literal(&found[0]),
                |name| format!("{{{{inputs.{}}}}}", id_of(name)),
            )
        };
        PLACEHOLDER.replace_all(text, replace).into_owned()
    }

    /// Scripts are never templated, so parameters reach them as variables.
    fn script(&self, text: &str, env: &mut Map<String, Value>) -> String {
        let replace = |found: &regex::Captures| {
            let Some(name) = self.param(found).map(id_of) else {
                return found[0].to_owned();
            };
            let variable = format!("PARAM_{}", name.to_uppercase().replace('-', "_"));
            env.insert(variable.clone(), format!("{{{{inputs.{name}}}}}").into());
            if open_quote(&text[..found.get_match().start()]) == Some('\'') {
                format!("'\"${variable}\"'")
            } else {
                format!("${{{variable}}}")
            }
        };
        PLACEHOLDER.replace_all(text, replace).into_owned()
    }
}

/// The quotation mark that is open at the end of some shell script.
fn open_quote(script: &str) -> Option<char> {
    let (mut open, mut characters) = (None, script.chars());
    while let Some(character) = characters.next() {
        match (open, character) {
            (None | Some('"'), '\\') => _ = characters.next(),
            (None, '"' | '\'') => open = Some(character),
            (Some(mark), _) if mark == character => open = None,
            _ => {}
        }
    }
    open
}

/// A JavaScript pattern as a POSIX one, as far as that goes.
fn posix_pattern(owner: &Fields) -> Option<String> {
    let written = owner.text("pattern")?;
    let mut is_foreign = ["(?", "+?", "*?"].iter().any(|part| written.contains(part));
    let (mut pattern, mut is_in_class, mut characters) = (String::new(), false, written.chars());
    while let Some(character) = characters.next() {
        let escaped = if character == '\\' {
            characters.next()
        } else {
            None
        };
        let class = [('d', "0-9"), ('w', "[:alnum:]_"), ('s', "[:space:]")]
            .into_iter()
            .find(|(letter, _)| {
                escaped.is_some_and(|escaped| escaped.eq_ignore_ascii_case(letter))
            });
        match (escaped, class) {
            (Some(letter), Some((_, class))) if is_in_class && letter.is_lowercase() => {
                pattern += class
            }
            (Some(letter), Some((_, class))) if !is_in_class => {
                pattern += &format!("[{}{class}]", if letter.is_uppercase() { "^" } else { "" });
            }
            // In a POSIX class a backslash escapes nothing.
            (Some(mark), None)
                if is_in_class && mark.is_ascii_punctuation() && !"]-^".contains(mark) =>
            {
                pattern.push(mark)
            }
            (Some('/'), _) => pattern.push('/'),
            (Some(other), _) => {
                is_foreign |= is_in_class || other.is_alphabetic();
                pattern.extend(['\\', other]);
            }
            (None, _) => {
                is_in_class = (is_in_class || character == '[') && character != ']';
                pattern.push(character);
            }
        }
    }
    if is_foreign {
        owner.warn(
            "pattern",
            "this pattern uses what only JavaScript's have",
            "it is now a POSIX one, matched line by line: rewrite it as such",
        );
    }
    Some(pattern)
}

fn is_reviewed_by_person(step: &Fields) -> bool {
    step.at
        .key("verify")
        .get("policy")
        .is_some_and(|policy| policy.spelling() == "human-review")
}

pub fn convert(workflow: &Fields) -> Value {
    workflow.text("version");
    let (params, steps) = (workflow.map("params"), workflow.list("steps"));
    let names: Vec<String> = params
        .iter()
        .flat_map(|params| params.at.keys())
        .map(str::to_owned)
        .collect();
    let inputs: Map<_, _> = params
        .iter()
        .flat_map(|params| {
            names
                .iter()
                .map(|name| (id_of(name), json!({ "default": params.text(name) })))
        })
        .collect();
    let outline = |step: &Fields| {
        let name = step.required("id");
        let last = id_of(&name)
            + if is_reviewed_by_person(step) {
                "_approval"
            } else {
                ""
            };
        (name, (step.texts("produces"), last))
    };
    let (known, mut phases) = (
        Known {
            params: names,
            steps: steps.iter().map(outline).collect(),
        },
        Map::new(),
    );
    for step in &steps {
        for (id, phase) in convert_step(step, &known) {
            if phases.insert(id.clone(), phase).is_some() {
                step.error(
                    "id",
                    format!("two phases would have the id `{id}`"),
                    "rename a step, and import again",
                );
            }
        }
    }
    json!({ "name": workflow.text("name"), "description": workflow.text("description"), "inputs": Some(inputs).filter(|inputs| !inputs.is_empty()), "phases": phases })
}

fn convert_step(step: &Fields, known: &Known) -> Vec<(String, Value)> {
    let (id, files, mut phases) = (
        id_of(&step.required("id")),
        step.texts("produces"),
        Vec::new(),
    );
    let find = |key: &str| {
        let named = step.texts(key).into_iter().filter_map(|name| {
            let unknown = || {
                step.error(
                    key,
                    format!("there is no step `{name}`"),
                    crate::text::suggest(&name, known.steps.keys().map(String::as_str)),
                )
            };
            known.steps.get(&name).ok_or_else(unknown).ok()
        });
        named.collect::<Vec<_>>()
    };
    let context = find("context_from");
    let needs: indexmap::IndexSet<_> = [find("requires"), find("depends_on"), context.clone()]
        .concat()
        .into_iter()
        .map(|(_, last)| last)
        .collect();
    let mut prompt = vec![known.template(&step.required("prompt"))];
    prompt.extend(context.iter().flat_map(|(files, _)| files).map(
        |file| match known.template(file) {
            name if name.contains(['{', '"']) || name.ends_with('/') => {
                format!("Read {name} first.")
            }
            name => format!("This is {name}:\n\n{{{{file \"{name}\"}}}}"),
        },
    ));
    let mut phase = json!({ "description": step.text("name"), "needs": needs });
    if let Some(iterate) = step.map("iterate") {
        let (lister, pattern) = (
            format!("{id}_items"),
            posix_pattern(&iterate).unwrap_or_else(|| iterate.required("pattern")),
        );
        let env = json!({ "SOURCE": known.template(&iterate.required("source")), "PATTERN": literal(&pattern) });
        phase["for_each"] =
            format!("phases[\"{lister}\"].output.split('\\n').filter(line, line != '')").into();
        (phase["needs"], phase["sequential"]) = (json!([lister]), true.into());
        phases.push((
            lister,
            json!({ "needs": needs, "env": env, "run": LIST_MATCHES }),
        ));
        prompt.insert(1, "Do this for: {{item}}".to_owned());
    }
    phase["prompt"] = json!(paragraphs(prompt));

    let (verify, mut env) = (step.map("verify"), Map::new());
    let quoted: Vec<_> = files
        .iter()
        .map(|file| known.script(&shell_word(file), &mut env))
        .collect();
    let mut tests: Vec<_> = quoted
        .iter()
        .map(|file| format!("test -e {file}"))
        .collect();
    let mut review = Value::Null;
    if let Some(verify) = &verify {
        match verify.required("policy").as_str() {
            "content-heuristic" if files.is_empty() => {
                verify.leave_out(
                    &["policy", "minSize", "pattern"],
                    "the step `produces` no file to check",
                );
            }
            "content-heuristic" => {
                let (size, pattern) = (verify.number("minSize"), posix_pattern(verify));
                tests.extend(size.iter().flat_map(|size| {
                    quoted
                        .iter()
                        .map(move |file| format!("test \"$(wc -c <{file})\" -ge {size}"))
                }));
                tests.extend(pattern.iter().flat_map(|pattern| {
                    quoted
                        .iter()
                        .map(move |file| format!("grep -Eq -- {} {file}", shell_word(pattern)))
                }));
            }
            "shell-command" => tests.push(known.script(&verify.required("command"), &mut env)),
            "prompt-verify" => {
                let question = known.template(&verify.required("prompt"));
                review = json!({ "prompt": paragraphs([question, "Approve for PASS, and ask for changes for FAIL.".to_owned()]) });
            }
            "human-review" | "" => {}
            other => verify.warn(
                "policy",
                format!("left out: the policy `{other}`"),
                "add a `check` or a `review` in its place",
            ),
        }
    }
    // With each command shown, the agent can tell which of them failed.
    let script = Some(tests.join("\n"))
        .filter(|script| !script.is_empty())
        .map(|script| {
            if tests.len() > 1 {
                format!("set -x\n{script}\n")
            } else {
                script
            }
        });
    phase["check"] = if env.is_empty() {
        json!(script)
    } else {
        json!({ "run": script, "env": env })
    };
    phase["review"] = review;
    phases.push((id.clone(), phase));
    if is_reviewed_by_person(step) {
        let question = format!(
            "Accept the work of {id}? `flow diff --phase {id}` shows it.\n\n{{{{phases.{id}.output}}}}\n"
        );
        phases.push((
            format!("{id}_approval"),
            json!({ "needs": [id], "ask": question }),
        ));
    }
    phases
}
