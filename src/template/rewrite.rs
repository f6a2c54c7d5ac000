//! Walks a parsed template: notes its references, inlines its includes, and routes values through flow's helpers.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use handlebars::template::{
    BlockParam, HelperTemplate, Parameter, Subexpression, TemplateElement as Element,
};
use handlebars::{Path, PathSeg, Template};

use super::helpers::{BLOCKS, FIND, INLINE, SHOW};
use super::reference::{Origin, Reference, Segment};
use super::tags::{MAX_ELSES, MAX_NESTING, tags, too_deep, unclosed_block};
use crate::text;
use crate::workflow::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::workflow::files::Files;
use crate::workflow::source::{Place, Span, offset_of};

const MAX_INCLUDES: usize = 1000;
const MAX_INCLUDED_BYTES: usize = 16 << 20;
const LITERAL_BRACES: &str = "write `\\{{` where the braces are meant literally";

pub fn compile(
    text: &str,
    place: &Place,
    files: &mut Files,
    diagnostics: &mut Diagnostics,
) -> (Template, Vec<Reference>) {
    let mut walker = Walker {
        files,
        diagnostics,
        references: Vec::new(),
        blocks: Vec::new(),
        including: Vec::new(),
        includes: 0,
        included_bytes: 0,
    };
    (walker.document(text, place), walker.references)
}

/// Readings of a value, from the root. None means that nothing is known of it.
type Readings = Vec<Vec<Segment>>;

/// An `{{#each}}` or `{{#with}}` that the walk is inside.
struct Block {
    this: Readings,
    names: Vec<(String, Readings)>,
}

/// Keeps track of which tag the walk has reached, since the syntax tree has no offsets.
struct Cursor {
    origin: Rc<Origin>,
    tags: Vec<Span>,
    current: usize,
}

impl Cursor {
    fn seek(&mut self, word: &str) -> Span {
        let found = self
            .tags
            .iter()
            .enumerate()
            .skip(self.current)
            .find_map(|(index, tag)| {
                self.origin.text[tag.start..tag.start + tag.len]
                    .find(word)
                    .map(|offset| (index, tag.start + offset))
            });
        let (index, start) = found.unwrap_or((self.current, 0));
        self.current = index;
        Span {
            start,
            len: if found.is_some() { word.len() } else { 0 },
        }
    }
}

struct Walker<'a> {
    files: &'a mut Files,
    diagnostics: &'a mut Diagnostics,
    references: Vec<Reference>,
    blocks: Vec<Block>,
    including: Vec<PathBuf>,
    includes: usize,
    included_bytes: usize,
}

impl Walker<'_> {
    fn document(&mut self, text: &str, place: &Place) -> Template {
        let origin = Rc::new(Origin {
            text: text.to_owned(),
            place: place.clone(),
        });
        let mut cursor = Cursor {
            tags: tags(text).collect(),
            origin,
            current: 0,
        };
        if let Some(tag) = too_deep(text, &cursor.tags) {
            let message = format!(
                "the template is over the limit of {MAX_NESTING} levels or {MAX_ELSES} of `else if`"
            );
            self.diagnostics
                .error(Code::Limit, cursor.origin.locate(tag), message)
                .help("nest less");
            return Template::default();
        }
        match Template::compile(text) {
            Ok(mut template) => {
                self.template(&mut template, &mut cursor);
                template
            }
            Err(error) => {
                self.report_syntax(&error, &cursor);
                Template::default()
            }
        }
    }

    fn report_syntax(&mut self, error: &handlebars::TemplateError, cursor: &Cursor) {
        let text = &cursor.origin.text;
        let offset = error
            .pos()
            .map_or(text.len(), |(line, column)| offset_of(text, line, column));
        let written = |tag: &Span| &text[tag.start..tag.start + tag.len];
        let at_error = cursor
            .tags
            .iter()
            .rfind(|tag| tag.start <= offset)
            .copied()
            .unwrap_or_default();
        let (tag, message) = match (error.reason(), unclosed_block(text, &cursor.tags)) {
            (handlebars::TemplateErrorReason::MismatchingClosedHelper(open, _), _) => (
                at_error,
                format!("this tag does not close `{{{{#{open}}}}}`"),
            ),
            _ if !written(&at_error).ends_with("}}") => {
                (at_error, "this tag is never closed with `}}`".to_owned())
            }
            (_, Some(block)) if offset >= text.len() => {
                (block, "this block is never closed".to_owned())
            }
            _ => (
                at_error,
                format!(
                    "`{}` is not a valid template tag",
                    text::headline(written(&at_error), 60)
                ),
            ),
        };
        let help = match written(&tag) {
            tag if tag.contains('[') => {
                "templates write these as {{phases.run-tests.output}} and {{inputs.list.[0].name}}".to_owned()
            }
            tag if [" > ", " < ", "==", "!=", ">=", "<=", "&&", "||"].iter().any(|operator| tag.contains(operator)) => {
                "templates compare with helpers, as in {{#if (gt inputs.n 1)}} or {{#if (eq inputs.mode \"fast\")}}"
                    .to_owned()
            }
            _ => format!("tags look like {{{{inputs.goal}}}} or {{{{#if inputs.fix}}}}…{{{{/if}}}}; {LITERAL_BRACES}"),
        };
        self.diagnostics
            .error(Code::Template, cursor.origin.locate(tag), message)
            .help(help);
    }

    fn template(&mut self, template: &mut Template, cursor: &mut Cursor) {
        template.mapping.clear();
        for mut element in std::mem::take(&mut template.elements) {
            match &mut element {
                Element::RawString(_) | Element::Comment(_) => {}
                Element::Expression(tag) | Element::HtmlExpression(tag) => {
                    self.inline_tag(tag, cursor)
                }
                Element::HelperBlock(tag) => self.block(tag, cursor),
                Element::PartialExpression(tag) if tag.params.is_empty() && tag.hash.is_empty() => {
                    template
                        .elements
                        .extend(self.include(name_of(&tag.name), cursor).elements);
                    continue;
                }
                _ => {
                    self.mistake(
                        Code::Template,
                        cursor,
                        "{{",
                        "flow's templates have no decorators or partials with arguments",
                    )
                    .help("include a file with {{> ./file.md}}");
                    continue;
                }
            }
            template.elements.push(element);
        }
    }

    fn inline_tag(&mut self, tag: &mut HelperTemplate, cursor: &mut Cursor) {
        let name = std::mem::replace(&mut tag.name, Parameter::Name(SHOW.to_owned()));
        let mut value = if tag.params.is_empty() && tag.hash.is_empty() {
            name
        } else {
            let (params, hash) = (
                std::mem::take(&mut tag.params),
                std::mem::take(&mut tag.hash),
            );
            Parameter::Subexpression(Subexpression::new(name, params, hash))
        };
        self.value(&mut value, cursor);
        tag.params = vec![value];
    }

    fn block(&mut self, tag: &mut HelperTemplate, cursor: &mut Cursor) {
        let name = name_of(&tag.name).to_owned();
        if !BLOCKS.contains(&&*name) {
            self.mistake(
                Code::Template,
                cursor,
                &name,
                format!("unknown block `{name}`"),
            )
            .help(text::suggest(&name, BLOCKS.iter().copied()));
            return;
        }
        if name != "raw" && tag.params.len() != 1 {
            self.mistake(
                Code::Template,
                cursor,
                &name,
                format!("`{{{{#{name}}}}}` takes one value"),
            )
            .help(
                "compare or combine values with helpers, as in {{#if (eq inputs.mode \"fast\")}}",
            );
            return;
        }
        let mut this = tag
            .params
            .first_mut()
            .map(|param| self.value(param, cursor))
            .unwrap_or_default();
        if name == "each" {
            this.iter_mut()
                .for_each(|reading| reading.push(Segment::Element));
        }
        let depth = self.blocks.len();
        if name == "each" || name == "with" {
            let names = match &tag.block_param {
                Some(BlockParam::Single(value)) => vec![(name_of(value).to_owned(), this.clone())],
                Some(BlockParam::Pair((value, key))) => {
                    vec![
                        (name_of(value).to_owned(), this.clone()),
                        (name_of(key).to_owned(), Vec::new()),
                    ]
                }
                _ => Vec::new(),
            };
            self.blocks.push(Block { this, names });
        }
        tag.template
            .iter_mut()
            .for_each(|body| self.template(body, cursor));
        if name == "each" {
            // It writes nothing, but has each turn of the loop count against the allowance.
            let nothing = Subexpression::new(
                Parameter::Name(SHOW.to_owned()),
                vec![Parameter::Literal("".into())],
                HashMap::new(),
            );
            tag.template
                .iter_mut()
                .for_each(|body| body.elements.push(Element::clone(&nothing.element)));
        }
        self.blocks.truncate(depth);
        tag.inverse
            .iter_mut()
            .for_each(|body| self.template(body, cursor));
    }

    fn value(&mut self, parameter: &mut Parameter, cursor: &mut Cursor) -> Readings {
        match parameter {
            Parameter::Path(Path::Relative((segments, written))) => {
                let names: Vec<String> = segments
                    .iter()
                    .filter_map(|segment| {
                        if let PathSeg::Named(name) = segment {
                            Some(name.clone())
                        } else {
                            None
                        }
                    })
                    .collect();
                let offset = cursor.seek(written).start;
                let (readings, may_be_global) = self.readings(written, &names);
                let mut all = readings.clone();
                if may_be_global {
                    // Where nothing is known of the element, any name may be one of its fields.
                    let unknown_element = all.is_empty().then(|| vec![Segment::Element]);
                    all.extend(
                        unknown_element
                            .into_iter()
                            .chain([fields(&names).collect()]),
                    );
                    let this = Path::parse("this").into_iter().map(Parameter::Path);
                    let params = this
                        .chain(
                            names
                                .iter()
                                .map(|name| Parameter::Literal(name.clone().into())),
                        )
                        .collect();
                    let find = Subexpression::new(
                        Parameter::Name(FIND.to_owned()),
                        params,
                        HashMap::new(),
                    );
                    *parameter = Parameter::Subexpression(find);
                }
                if !all.is_empty() {
                    let origin = cursor.origin.clone();
                    self.references.push(Reference {
                        readings: all.clone(),
                        minus: None,
                        compared_with: None,
                        origin,
                        offset,
                    });
                }
                all.truncate(8);
                all
            }
            Parameter::Subexpression(call) => {
                if let Element::Expression(call) = &mut *call.element {
                    self.call(call, cursor);
                }
                Vec::new()
            }
            _ => Vec::new(),
        }
    }

    /// What a path means in the blocks around it, and whether it may mean a global instead.
    fn readings(&self, written: &str, names: &[String]) -> (Readings, bool) {
        let extend = |bases: &Readings, names: &[String]| -> Readings {
            bases
                .iter()
                .map(|base| base.iter().cloned().chain(fields(names)).collect())
                .collect()
        };
        let ups = written.matches("../").count();
        let is_explicit = ups > 0
            || names.is_empty()
            || ["this.", "this/", "./"]
                .iter()
                .any(|s| written.starts_with(s));
        let named = self
            .blocks
            .iter()
            .rev()
            .flat_map(|block| &block.names)
            .find(|(name, _)| Some(name) == names.first());
        match (named, self.blocks.iter().rev().nth(ups)) {
            _ if written.starts_with("@root") => (vec![fields(names).collect()], false),
            (Some((_, bases)), _) => (extend(bases, &names[1..]), false),
            (None, Some(block)) => (extend(&block.this, names), !is_explicit),
            (None, None) => (vec![fields(names).collect()], false),
        }
    }

    fn call(&mut self, call: &mut HelperTemplate, cursor: &mut Cursor) {
        let name = name_of(&call.name).to_owned();
        match INLINE.iter().find(|(known, _)| *known == name) {
            None => {
                let near = text::closest(&name, INLINE.iter().map(|(known, _)| *known));
                let help = near.map_or(LITERAL_BRACES.to_owned(), |near| {
                    format!("did you mean `{near}`?")
                });
                self.mistake(
                    Code::Template,
                    cursor,
                    &name,
                    format!("unknown helper `{name}`"),
                )
                .help(help);
                return;
            }
            Some(&(_, wanted)) if call.params.len() < wanted => {
                self.mistake(
                    Code::Template,
                    cursor,
                    &name,
                    format!("`{name}` takes {}", text::count(wanted, "value")),
                );
            }
            Some(_) => {}
        }
        for param in call.params.iter_mut().chain(call.hash.values_mut()) {
            self.value(param, cursor);
        }
    }

    fn include(&mut self, name: &str, cursor: &mut Cursor) -> Template {
        let source = match self.files.read_beside(&cursor.origin.place.source, name) {
            Ok(source) => source,
            Err(why) => {
                let hint = cursor.origin.place.source.hint_for(name);
                self.mistake(
                    Code::UnreadableFile,
                    cursor,
                    name,
                    format!("cannot include `{name}`: {why}"),
                )
                .help(hint);
                return Template::default();
            }
        };
        if self.including.contains(&source.path) || self.including.len() >= MAX_NESTING {
            self.mistake(
                Code::Cycle,
                cursor,
                name,
                format!("`{name}` ends up including itself"),
            )
            .help("remove this include");
            return Template::default();
        }
        self.includes += 1;
        self.included_bytes += source.text.len();
        if self.includes > MAX_INCLUDES || self.included_bytes > MAX_INCLUDED_BYTES {
            let message =
                format!("the template is over the limit of {MAX_INCLUDES} includes or 16 MiB");
            self.mistake(Code::Limit, cursor, name, message);
            return Template::default();
        }
        self.including.push(source.path.clone());
        let template = self.document(&source.text, &Place::whole(&source));
        self.including.pop();
        template
    }

    fn mistake(
        &mut self,
        code: Code,
        cursor: &mut Cursor,
        word: &str,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        let span = cursor.seek(word);
        self.diagnostics
            .error(code, cursor.origin.locate(span), message)
    }
}

fn fields(names: &[String]) -> impl Iterator<Item = Segment> {
    names.iter().cloned().map(Segment::Field)
}

fn name_of(parameter: &Parameter) -> &str {
    parameter.as_name().unwrap_or_default()
}
