//! Templates and expressions whose references have been resolved.

use petgraph::graph::NodeIndex;

use crate::template::Segment;

/// A template or an expression, with the data that it reads.
pub struct Bound<T> {
    pub code: T,
    pub uses: Uses,
}

#[derive(Default)]
pub struct Uses {
    pub phases: Vec<(String, PhaseRef)>,
    /// The paths that it reads, from the root of the data.
    pub paths: Vec<Vec<Segment>>,
    /// It is a `for_each` over another phase's `items`, whose `diff`s the items may go on to read.
    pub is_list_of_items: bool,
}

impl Uses {
    /// Whether a path that starts with `prefix` goes on to name `field`.
    pub fn reads(&self, prefix: &[&str], field: &str) -> bool {
        let is = |segment: &Segment, name: &str| matches!(segment, Segment::Field(written) if written == name);
        self.paths.iter().any(|path| {
            let starts = path.len() >= prefix.len()
                && path
                    .iter()
                    .zip(prefix)
                    .all(|(segment, name)| is(segment, name) || *segment == Segment::Element);
            starts
                && path[prefix.len()..]
                    .iter()
                    .any(|segment| is(segment, field))
        })
    }

    pub fn reads_root(&self, name: &str) -> bool {
        self.paths.iter().any(|path| {
            path.first()
                .is_none_or(|root| matches!(root, Segment::Field(root) if root == name))
        })
    }
}

/// A phase in one of the graphs around the current one, which are counted from the outermost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PhaseRef {
    pub depth: usize,
    pub index: NodeIndex,
}
