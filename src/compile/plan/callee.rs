//! A workflow that a phase `uses`, and what it is given.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::{Bound, Env};
use crate::digest::Digest;
use crate::template::Template;
use crate::workflow::root::Input;

pub struct Callee {
    /// As `uses` has it.
    pub name: String,
    pub arguments: Vec<(String, Argument)>,
    pub inputs: IndexMap<String, Input>,
    pub env: Env,
    /// Its place in the plan's `dirs`.
    pub dir: usize,
    pub text: Digest,
}

/// A value under `with`.
pub enum Argument {
    Plain(Value),
    /// With its path, if it is one lone tag.
    Text(Bound<Template>, Option<Vec<String>>),
    List(Vec<Argument>),
    Map(Vec<(String, Argument)>),
}

/// Gives a template's text, and the data that it was rendered from.
type Render<'a> = dyn FnMut(&Bound<Template>) -> Result<(String, Value), String> + 'a;

impl Argument {
    /// In the order in which [`value`](Self::value) asks for them.
    pub fn templates(&self) -> Vec<&Bound<Template>> {
        match self {
            Self::Plain(_) => Vec::new(),
            Self::Text(template, _) => vec![template],
            Self::List(items) => items.iter().flat_map(Self::templates).collect(),
            Self::Map(fields) => fields
                .iter()
                .flat_map(|(_, field)| field.templates())
                .collect(),
        }
    }

    pub fn value(&self, render: &mut Render) -> Result<Value, String> {
        let step = |value: &'_ Value, name: &String| {
            value
                .get(name)
                .or_else(|| value.get(name.parse::<usize>().ok()?))
                .cloned()
        };
        match self {
            Self::Plain(value) => Ok(value.clone()),
            Self::Text(template, None) => Ok(render(template)?.0.into()),
            Self::Text(template, Some(path)) => Ok(path
                .iter()
                .try_fold(render(template)?.1, |value, name| step(&value, name))
                .unwrap_or_default()),
            Self::List(items) => items.iter().map(|item| item.value(render)).collect(),
            Self::Map(fields) => fields
                .iter()
                .map(|(key, field)| Ok((key.clone(), field.value(render)?)))
                .collect::<Result<Map<_, _>, _>>()
                .map(Value::Object),
        }
    }
}
