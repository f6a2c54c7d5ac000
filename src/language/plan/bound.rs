//! Templates and expressions whose references have been resolved.

use petgraph::graph::NodeIndex;

use crate::template::{DataPath, Segment};

/// A template or an expression, with the data that it reads.
#[derive(Clone)]
pub struct Bound<T> {
    pub code: T,
    pub uses: Uses,
}

/// The data that a template or an expression reads.
#[derive(Clone, Default)]
pub struct Uses {
    /// The phases whose results it reads, by id.
    pub phases: Vec<(String, PhaseRef)>,
    /// The paths that it reads, from the root of the data.
    pub paths: Vec<DataPath>,
    /// Whether it is a `for_each` over another phase's `items`. Those must then include their
    /// `diff`, because the phase may read it from its item.
    pub needs_item_diffs: bool,
}

impl Uses {
    /// Whether any path starts with `prefix` and names `field` after it. A computed key matches any
    /// name in `prefix`.
    pub fn reads(&self, prefix: &[&str], field: &str) -> bool {
        self.paths.iter().any(|path| {
            let Some((start, rest)) = path.split_at_checked(prefix.len()) else {
                return false;
            };
            let has_prefix = start
                .iter()
                .zip(prefix)
                .all(|(segment, name)| segment.is_field(name) || *segment == Segment::Element);
            has_prefix && rest.iter().any(|segment| segment.is_field(field))
        })
    }

    /// Whether any path starts with `name`, or reads the whole of the data.
    pub fn reads_root(&self, name: &str) -> bool {
        self.paths
            .iter()
            .any(|path| path.first().is_none_or(|root| root.is_field(name)))
    }
}

/// A phase in the current graph, or in one of the graphs around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PhaseRef {
    /// Which graph the phase is in. The outermost is 0.
    pub depth: usize,
    pub index: NodeIndex,
}
