//! Where in its file each value of a document stands.

/// A range of bytes in a source, which is never as long as 4 GiB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end.max(start) as u32 }
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Place {
    /// Its key, in a mapping.
    pub key: Option<Span>,
    /// A scalar as a whole, or the start of a collection.
    pub value: Span,
    /// It came into its mapping through a merge key.
    pub merged: bool,
    /// By key, or for a list's items by `[index]`.
    pub children: Vec<(Box<str>, Place)>,
}

impl Place {
    /// The place at a path such as `spec.secrets[0].name`, or else the nearest one above it. Keys may hold dots.
    pub fn find(&self, path: &str) -> &Self {
        let steps = self.children.iter().filter_map(|(key, child)| {
            let rest = path.strip_prefix(&**key).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
            Some((rest.strip_prefix('.').unwrap_or(rest), child))
        });
        // Of a key that is written twice, the last counts.
        steps.rev().min_by_key(|(rest, _)| rest.len()).map_or(self, |(rest, child)| child.find(rest))
    }

    /// What to underline: the key, or else the value.
    pub fn span(&self) -> Span {
        self.key.unwrap_or(self.value)
    }
}
