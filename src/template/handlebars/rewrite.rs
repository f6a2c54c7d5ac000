//! Walks a template's syntax tree once, to check its tags and to make it ready for rendering.
//!
//! The walk records each reference, puts included files in place of their tags, and routes values
//! through flow's own helpers.

use std::collections::HashMap;

use handlebars::template::{HelperTemplate, Parameter, Subexpression, TemplateElement as Element};
use handlebars::{Path, PathSeg, Template};

use super::blocks::{Block, resolve_path};
use super::cursor::Cursor;
use super::helpers::{BLOCK_HELPERS, FIND_VALUE, INLINE_HELPERS, WRITE_VALUE};
use super::includes::Includes;
use super::parse::{LITERAL_BRACES_HELP, parse};
use crate::base::text;
use crate::loading::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::loading::files::Files;
use crate::loading::help::Help;
use crate::loading::source::Place;
use crate::template::reference::{DataPath, Reference, Segment, path_of_fields};

/// How many possible paths are kept for the value of a block. Each nested block may add one.
const MAX_POSSIBLE_PATHS: usize = 8;

/// Parses and rewrites `text`, and gives it with the references that it and its includes make.
pub fn compile(
    text: &str,
    place: &Place,
    files: &mut Files,
    diagnostics: &mut Diagnostics,
) -> (Template, Vec<Reference>) {
    let mut rewriter = Rewriter {
        files,
        includes: Includes::default(),
        diagnostics,
        references: Vec::new(),
        blocks: Vec::new(),
    };
    let template = rewriter.compile_text(text, place);
    (template, rewriter.references)
}

/// The state of the walk over one template and all that it includes.
pub struct Rewriter<'a> {
    pub files: &'a mut Files,
    pub includes: Includes,
    diagnostics: &'a mut Diagnostics,
    references: Vec<Reference>,
    /// The blocks that the walk is inside, innermost last.
    blocks: Vec<Block>,
}

impl Rewriter<'_> {
    /// Parses and rewrites the template or an included file. A syntax error leaves it empty.
    pub fn compile_text(&mut self, text: &str, place: &Place) -> Template {
        let mut cursor = Cursor::at_start(text, place);
        let Some(mut template) = parse(&cursor, self.diagnostics) else {
            return Template::default();
        };
        self.rewrite_elements(&mut template, &mut cursor);
        template
    }

    fn rewrite_elements(&mut self, template: &mut Template, cursor: &mut Cursor) {
        // The mapping holds a position for each element, and includes change the list of those.
        template.mapping.clear();
        for mut element in std::mem::take(&mut template.elements) {
            match &mut element {
                Element::RawString(_) | Element::Comment(_) => {}
                Element::Expression(tag) | Element::HtmlExpression(tag) => {
                    self.rewrite_inline_tag(tag, cursor);
                }
                Element::HelperBlock(tag) => self.rewrite_block(tag, cursor),
                Element::PartialExpression(tag) if tag.params.is_empty() && tag.hash.is_empty() => {
                    if let Some(included) = self.compile_include(name_of(&tag.name), cursor) {
                        template.elements.extend(included.elements);
                    }
                    continue;
                }
                _ => {
                    let message = "flow's templates have no decorators or partials with arguments";
                    self.report(Code::Template, cursor, "{{", message)
                        .help("include a file with {{> ./file.md}}");
                    continue;
                }
            }
            template.elements.push(element);
        }
    }

    /// Turns `{{path}}` or `{{helper a b}}` into a call of [`WRITE_VALUE`] with that value.
    fn rewrite_inline_tag(&mut self, tag: &mut HelperTemplate, cursor: &mut Cursor) {
        let name = std::mem::replace(&mut tag.name, Parameter::Name(WRITE_VALUE.to_owned()));
        let mut value = if tag.params.is_empty() && tag.hash.is_empty() {
            name
        } else {
            let params = std::mem::take(&mut tag.params);
            let hash = std::mem::take(&mut tag.hash);
            Parameter::Subexpression(Subexpression::new(name, params, hash))
        };
        self.rewrite_value(&mut value, cursor);
        tag.params = vec![value];
    }

    fn rewrite_block(&mut self, tag: &mut HelperTemplate, cursor: &mut Cursor) {
        let name = name_of(&tag.name).to_owned();
        if !self.check_block(&name, tag.params.len(), cursor) {
            return;
        }
        let mut value_paths = match tag.params.first_mut() {
            Some(value) => self.rewrite_value(value, cursor),
            None => Vec::new(),
        };
        if name == "each" {
            for path in &mut value_paths {
                path.push(Segment::Element);
            }
        }
        let outer_depth = self.blocks.len();
        if name == "each" || name == "with" {
            self.blocks
                .push(Block::new(value_paths, tag.block_param.as_ref()));
        }
        if let Some(body) = &mut tag.template {
            self.rewrite_elements(body, cursor);
            if name == "each" {
                // The resource limit is checked on each write, so every iteration must make one.
                let write_nothing = helper_call(WRITE_VALUE, vec![Parameter::Literal("".into())]);
                body.elements.push(*write_nothing.element);
            }
        }
        self.blocks.truncate(outer_depth);
        if let Some(else_body) = &mut tag.inverse {
            self.rewrite_elements(else_body, cursor);
        }
    }

    /// Reports a block that is unknown or has the wrong number of values. True if it is valid.
    fn check_block(&mut self, name: &str, value_count: usize, cursor: &mut Cursor) -> bool {
        if !BLOCK_HELPERS.contains(&name) {
            let message = format!("unknown block `{name}`");
            self.report(Code::Template, cursor, name, message)
                // A fix would have to change the closing tag too.
                .help(text::suggest(name, BLOCK_HELPERS.iter().copied()));
            return false;
        }
        if name != "raw" && value_count != 1 {
            let message = format!("`{{{{#{name}}}}}` takes one value");
            let help =
                "compare or combine values with helpers, as in {{#if (eq inputs.mode \"fast\")}}";
            self.report(Code::Template, cursor, name, message)
                .help(help);
            return false;
        }
        true
    }

    /// Records the references in a value. If the value is a path, gives what that may mean.
    fn rewrite_value(&mut self, value: &mut Parameter, cursor: &mut Cursor) -> Vec<DataPath> {
        if let Parameter::Subexpression(subexpression) = value
            && let Element::Expression(call) = &mut *subexpression.element
        {
            self.rewrite_helper_call(call, cursor);
        }
        let Parameter::Path(Path::Relative((segments, written))) = value else {
            return Vec::new();
        };
        let names = field_names(segments);
        let offset = cursor.advance_to(written).start;
        let resolved = resolve_path(&self.blocks, written, &names);
        let mut paths = resolved.possible_paths;
        if resolved.may_be_global {
            if paths.is_empty() {
                // Nothing is known of the current element, so any name may be one of its fields.
                paths.push(vec![Segment::Element]);
            }
            paths.push(path_of_fields(&names));
            *value = find_value_call(&names);
        }
        if !paths.is_empty() {
            self.references
                .push(Reference::new(paths.clone(), &cursor.source, offset));
        }
        paths.truncate(MAX_POSSIBLE_PATHS);
        paths
    }

    fn rewrite_helper_call(&mut self, call: &mut HelperTemplate, cursor: &mut Cursor) {
        let name = name_of(&call.name);
        let Some(&(_, min_values)) = INLINE_HELPERS.iter().find(|(known, _)| *known == name) else {
            let message = format!("unknown helper `{name}`");
            let known_names = INLINE_HELPERS.iter().map(|(known, _)| *known);
            let help = match text::closest(name, known_names) {
                Some(closest) => Help::did_you_mean(name, closest),
                None => LITERAL_BRACES_HELP.into(),
            };
            self.report(Code::Template, cursor, name, message)
                .help(help);
            return;
        };
        if call.params.len() < min_values {
            let message = format!("`{name}` takes {}", text::count(min_values, "value"));
            self.report(Code::Template, cursor, name, message);
        }
        for value in call.params.iter_mut().chain(call.hash.values_mut()) {
            self.rewrite_value(value, cursor);
        }
    }

    /// Reports an error that points at the next `word` in a tag.
    pub fn report(
        &mut self,
        code: Code,
        cursor: &mut Cursor,
        word: &str,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        let span = cursor.advance_to(word);
        self.diagnostics
            .error(code, cursor.source.locate(span), message)
    }
}

/// The names in a path, without markers such as `this` and `../`.
fn field_names(segments: &[PathSeg]) -> Vec<String> {
    let mut names = Vec::new();
    for segment in segments {
        if let PathSeg::Named(name) = segment {
            names.push(name.clone());
        }
    }
    names
}

/// A call of [`FIND_VALUE`] with `this` and each of the names.
fn find_value_call(names: &[String]) -> Parameter {
    let this = Path::parse("this").expect("`this` is a valid path");
    let mut values = vec![Parameter::Path(this)];
    for name in names {
        values.push(Parameter::Literal(name.clone().into()));
    }
    Parameter::Subexpression(helper_call(FIND_VALUE, values))
}

fn helper_call(helper: &str, values: Vec<Parameter>) -> Subexpression {
    Subexpression::new(Parameter::Name(helper.to_owned()), values, HashMap::new())
}

pub fn name_of(parameter: &Parameter) -> &str {
    parameter.as_name().unwrap_or_default()
}
