//! A fast path for templates whose tags are all plain paths, as most are.
//!
//! Handlebars' parser would take a third of `flow validate`'s time on them.

use handlebars::Output;
use serde_json::Value;

use super::tags::{tag_text, tags};
use crate::base::text::show;
use crate::loading::source::Place;
use crate::template::reference::{Reference, SourceText, path_of_fields};

/// A template with no tags but those like `{{inputs.goal}}` and `{{phases.plan.output}}`.
#[derive(Clone, Debug)]
pub struct SimpleTemplate {
    tags: Vec<PathTag>,
    text_after_last_tag: String,
}

#[derive(Clone, Debug)]
struct PathTag {
    /// The text between the tag before and this one.
    text_before: String,
    names: Vec<String>,
}

impl SimpleTemplate {
    /// Gives the template and its references, or None if the text needs Handlebars.
    pub fn parse(text: &str, place: &Place) -> Option<(Self, Vec<Reference>)> {
        if text.contains("\\{{") {
            return None;
        }
        let source = SourceText::shared(text, place);
        let mut path_tags = Vec::new();
        let mut references = Vec::new();
        let mut end_of_last_tag = 0;
        for tag in tags(text) {
            let names = plain_path(tag_text(text, tag))?;
            references.push(Reference::new(
                vec![path_of_fields(&names)],
                &source,
                tag.start,
            ));
            path_tags.push(PathTag {
                text_before: text[end_of_last_tag..tag.start].to_owned(),
                names,
            });
            end_of_last_tag = tag.start + tag.len;
        }
        let template = Self {
            tags: path_tags,
            text_after_last_tag: text[end_of_last_tag..].to_owned(),
        };
        Some((template, references))
    }

    pub fn render(&self, data: &Value, output: &mut impl Output) -> std::io::Result<()> {
        for tag in &self.tags {
            let value = tag.names.iter().fold(data, |value, name| &value[name]);
            output.write(&tag.text_before)?;
            output.write(&show(value))?;
        }
        output.write(&self.text_after_last_tag)
    }
}

/// The names in a tag, if it holds nothing but a path below `inputs` or `phases`.
fn plain_path(tag: &str) -> Option<Vec<String>> {
    let inside = tag.strip_prefix("{{")?.strip_suffix("}}")?;
    let names: Vec<String> = inside.split('.').map(str::to_owned).collect();
    let has_known_root = names[0] == "inputs" || names[0] == "phases";
    let is_plain = has_known_root && names.iter().all(|name| is_plain_name(name));
    is_plain.then_some(names)
}

fn is_plain_name(name: &str) -> bool {
    name != "this"
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;
    use crate::loading::diagnostic::Diagnostics;
    use crate::loading::files::Files;
    use crate::loading::source::Source;
    use crate::template::handlebars::{Template, rewrite};

    fn any_place() -> Place {
        Place::whole(&Rc::new(Source {
            name: String::new(),
            path: "x".into(),
            text: String::new(),
        }))
    }

    #[test]
    fn plain_paths_render_as_they_do_in_handlebars() {
        let data = serde_json::json!({ "inputs": { "a": "<x>", "b-c": [1], "none": null } });
        for text in [
            "{{inputs.a}}",
            "  {{inputs.none}}\n{{inputs.b-c}} }} {{inputs.gone.deeper}}\n",
            "é{{inputs}}{{inputs.a}}\\",
        ] {
            let mut files = Files::default();
            let mut diagnostics = Diagnostics::default();
            let (full, _) = rewrite::compile(text, &any_place(), &mut files, &mut diagnostics);
            let (simple, _) = SimpleTemplate::parse(text, &any_place()).unwrap();
            assert_eq!(
                Template::Simple(simple)
                    .render_without_files(&data)
                    .unwrap(),
                Template::Full(Box::new(full))
                    .render_without_files(&data)
                    .unwrap()
            );
        }
    }

    #[test]
    fn any_other_tag_is_left_to_handlebars() {
        for text in [
            "{{{inputs.a}}}",
            "{{~inputs.a}}",
            "\\{{inputs.a}}",
            "{{inputs.a",
            "{{inputs.[0]}}",
            "{{else}}",
            "{{",
        ] {
            assert!(
                SimpleTemplate::parse(text, &any_place()).is_none(),
                "{text}"
            );
        }
    }
}
