//! Tells the host each distinct reason of a call once.

use crate::Wait;

const BUCKETS: usize = 251;

#[derive(Default)]
pub(super) struct Reasons {
    /// Most calls give one reason many times in a row.
    last: Option<(Wait, u32)>,
    buckets: Vec<Vec<(Wait, u32)>>,
}

impl Reasons {
    pub(super) fn id(&mut self, wait: Wait) -> u32 {
        if let Some((last, id)) = &self.last
            && *last == wait
        {
            return *id;
        }
        self.buckets.resize_with(BUCKETS, Vec::new);
        let bucket = &mut self.buckets[wait.fingerprint() % BUCKETS];
        let id = bucket.iter().find(|(told, _)| *told == wait).map(|(_, id)| *id).unwrap_or_else(|| {
            let id = wait.tell();
            bucket.push((wait.clone(), id));
            id
        });
        self.last = Some((wait, id));
        id
    }
}
