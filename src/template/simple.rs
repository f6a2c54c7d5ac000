//! Templates whose tags are all plain paths, as most are. Handlebars' parser would take a third of `validate`'s time on them.

use std::borrow::Cow;
use std::rc::Rc;

use serde_json::Value;

use super::reference::{Origin, Reference, Segment};
use super::render::show;
use super::tags::tags;
use crate::workflow::source::Place;

/// Each path with the text before it, and then the rest.
#[derive(Clone, Debug)]
pub struct Simple(Vec<(String, Vec<String>)>, String);

impl Simple {
    pub fn parse(text: &str, place: &Place) -> Option<(Self, Vec<Reference>)> {
        if text.contains("\\{{") {
            return None;
        }
        let origin = Rc::new(Origin {
            text: text.to_owned(),
            place: place.clone(),
        });
        let (mut pieces, mut references, mut end) = (Vec::new(), Vec::new(), 0);
        for tag in tags(text) {
            let inside = text[tag.start + 2..tag.start + tag.len].strip_suffix("}}")?;
            let path: Vec<String> = inside.split('.').map(str::to_owned).collect();
            let is_name = |name: &String| {
                name.starts_with(|c: char| c.is_ascii_alphabetic())
                    && name != "this"
                    && name
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
            };
            if !["inputs", "phases"].contains(&&*path[0]) || !path.iter().all(is_name) {
                return None;
            }
            let readings = vec![path.iter().cloned().map(Segment::Field).collect()];
            references.push(Reference {
                readings,
                minus: None,
                compared_with: None,
                origin: origin.clone(),
                offset: tag.start,
            });
            pieces.push((text[end..tag.start].to_owned(), path));
            end = tag.start + tag.len;
        }
        Some((Self(pieces, text[end..].to_owned()), references))
    }

    pub fn pieces<'a>(&'a self, data: &'a Value) -> impl Iterator<Item = Cow<'a, str>> {
        let pieces = self.0.iter().flat_map(move |(before, path)| {
            [
                before.into(),
                show(path.iter().fold(data, |value, name| &value[name])),
            ]
        });
        pieces.chain([(&self.1).into()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::template::{Template, rewrite};
    use crate::workflow::diagnostic::Diagnostics;
    use crate::workflow::files::Files;
    use crate::workflow::source::Source;

    #[test]
    fn it_renders_as_handlebars_does() {
        let data = serde_json::json!({ "inputs": { "a": "<x>", "b-c": [1], "none": null } });
        let place = Place::whole(&Rc::new(Source {
            name: String::new(),
            path: "x".into(),
            text: String::new(),
        }));
        for text in [
            "{{inputs.a}}",
            "  {{inputs.none}}\n{{inputs.b-c}} }} {{inputs.gone.deeper}}\n",
            "é{{inputs}}{{inputs.a}}\\",
        ] {
            let (full, _) = rewrite::compile(
                text,
                &place,
                &mut Files::default(),
                &mut Diagnostics::default(),
            );
            assert_eq!(
                Ok(Simple::parse(text, &place)
                    .unwrap()
                    .0
                    .pieces(&data)
                    .collect()),
                Template::Tagged(Box::new(full)).render_without_files(&data)
            );
        }
        for text in [
            "{{{inputs.a}}}",
            "{{~inputs.a}}",
            "\\{{inputs.a}}",
            "{{inputs.a",
            "{{inputs.[0]}}",
            "{{else}}",
            "{{",
        ] {
            assert!(Simple::parse(text, &place).is_none(), "{text}");
        }
    }
}
